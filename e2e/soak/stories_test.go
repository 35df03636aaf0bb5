package soak

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/model"
)

// story is something that happens to an engine. It begins and ends with the engine sound and in full sight.
type story struct {
	name string
	tell func(*engine)
	// role is empty if it can happen to any engine.
	role model.Role
}

var mishaps = []story{
	{"restart between two looks", (*engine).restartUnseen, ""},
	{"death with a finding", (*engine).dieWithAFinding, ""},
	{"launcher dies first", (*engine).loseLauncher, ""},
	{"stranger takes PID and port", (*engine).yieldToAStranger, ""},
	{"engine frozen", (*engine).freeze, ""},
	{"endpoint never answers", (*engine).fallSilent, ""},
	{"log file blocked", (*engine).blockLog, ""},
	{"log rotated, truncated and flooded", (*engine).churnLog, model.RoleDecode},
}

// restartUnseen gives the next start the same PID and HTTP port, with no look of kvscope's between the two.
func (e *engine) restartUnseen() {
	e.whileKvscopeIsFrozen(e.t, func() {
		pid := e.pid()
		e.kill()
		if e.launch(pid); e.pid() == pid {
			e.count("PID reused by an engine")
		}
	})
}

func (e *engine) dieWithAFinding() {
	f := e.anyFault()
	e.inject(f)
	e.awaitFinding(f)
	e.kill()
	e.awaitDeparture()
	e.outlastDeparted(e.t)
	e.awaitClear(f)
	e.launch(0)
}

func (e *engine) loseLauncher() {
	// Stopped, its children do not notice. The kernel would hang up on them, but for a group member with a parent outside.
	keeper := exec.Command("sleep", "infinity")
	keeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: e.pid()}
	must(e.t, keeper.Start())
	go func() { _ = keeper.Wait() }()
	e.stop()
	must(e.t, e.launcher.Process.Kill())
	e.awaitDeparture()
	e.kill()
	e.launch(0)
	e.awaitSoundAfterStop()
}

// yieldToAStranger gives the worker's PID to another user of NIXL, the launcher's to some program, and the port to neither.
func (e *engine) yieldToAStranger() {
	e.eventually(e.t, "probes on the worker", func() bool { return probed(e.t, e.workerPID) })
	e.kill()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: e.Port})
	must(e.t, err)
	sleeper := exec.Command("sleep", "infinity")
	withPID(e.t, e.pid(), func() { must(e.t, sleeper.Start()) })
	var stranger *ebpftest.Process
	withPID(e.t, e.workerPID, func() {
		stranger = ebpftest.Start(e.t, ebpftest.Options{Folder: filepath.Join(e.Folder, workerFolder), Late: true})
	})
	for _, reused := range []bool{sleeper.Process.Pid == e.pid(), stranger.PID == e.workerPID} {
		if reused {
			e.count("PID reused by a stranger")
		}
	}

	e.awaitDeparture()
	stranger.Import()
	stranger.Load("UCX")
	for range 3 {
		e.awaitRounds(e.t, 1)
		if stranger.Transfer(ebpftest.Transfers{}); probed(e.t, stranger.PID) {
			e.t.Error("a process that is no engine has probes")
		}
	}
	e.expectNoVisitor(listener)
	stranger.Kill()
	must(e.t, sleeper.Process.Kill())
	_ = sleeper.Wait() // it reports the kill
	e.launch(0)
}

// expectNoVisitor closes the listener. A scrape that was connecting as the engine died may arrive, but must send nothing.
func (e *engine) expectNoVisitor(listener *net.TCPListener) {
	defer listener.Close()
	for visitors := 1; ; visitors++ {
		must(e.t, listener.SetDeadline(time.Now().Add(interval)))
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		e.count("empty connection to a stranger")
		if sent, _ := io.ReadAll(conn); len(sent) > 0 || visitors > 1 {
			e.t.Errorf("a port that is no engine's got connection %d, with %q", visitors, sent)
		}
		conn.Close()
	}
}

// stop may come in the middle of a transfer, which then does hang.
func (e *engine) stop() {
	e.openFaults.Store(e.name, []model.Kind{model.TransferFailed})
	e.signal(syscall.SIGSTOP)
}

func (e *engine) awaitSoundAfterStop() {
	e.awaitSight()
	e.await("to be sound", func(r *round) bool { return !r.has(e.name, model.TransferFailed) })
	e.openFaults.Delete(e.name)
}

func (e *engine) freeze() {
	e.stop()
	e.awaitTimeout(model.SourceVLLM)
	e.await("to be read although it is frozen", func(r *round) bool { return len(r.Engines[e.name].Down) == 1 })
	e.signal(syscall.SIGCONT)
	e.tell(ping)
	e.awaitSoundAfterStop()
}

func (e *engine) fallSilent() {
	e.tell(neverAnswer)
	e.awaitTimeout(model.SourceVLLM)
	e.tell(mend)
}

// blockLog holds kvscope in the kernel, as a dead file server does. What is logged meanwhile must not be lost.
// Only an open can be held, so a new file takes the log's place.
func (e *engine) blockLog() {
	gate, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC, unix.O_RDONLY|unix.O_CLOEXEC)
	if err != nil {
		e.t.Skipf("this kernel cannot block a file: %v", err)
	}
	f := e.loggedFault()
	func() {
		defer unix.Close(gate)
		next, admitted := e.logPath()+".next", make(chan error, 1)
		must(e.t, os.WriteFile(next, nil, 0o600))
		must(e.t, unix.FanotifyMark(gate, unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM, unix.AT_FDCWD, next))
		must(e.t, os.Rename(next, e.logPath()))
		go func() { admitted <- admitOnly(gate, e.pid()) }()
		e.tell(reopenLog)
		must(e.t, <-admitted)
		e.awaitTimeout(model.SourceLogs)
		e.inject(f)
		e.awaitRounds(e.t, 3)
		e.awaitTimeout(model.SourceLogs)
	}()
	e.awaitFinding(f)
	e.mend(f)
}

// admitOnly lets one process through a fanotify gate, once. Others wait until the gate is closed.
func admitOnly(gate, pid int) error {
	for {
		var event unix.FanotifyEventMetadata
		raw := make([]byte, unix.FAN_EVENT_METADATA_LEN)
		if _, err := unix.Read(gate, raw); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		if _, err := binary.Decode(raw, binary.NativeEndian, &event); err != nil {
			return err
		}
		defer unix.Close(int(event.Fd)) // an answer goes by this number, which must not be reused before
		if int(event.Pid) == pid {
			answer, err := binary.Append(nil, binary.NativeEndian, unix.FanotifyResponse{Fd: event.Fd, Response: unix.FAN_ALLOW})
			if err == nil {
				_, err = unix.Write(gate, answer)
			}
			return err
		}
	}
}

func (e *engine) churnLog() {
	path := e.logPath()
	steps := []func(){
		func() {
			must(e.t, os.Rename(path, path+".1"))
			e.awaitRounds(e.t, e.random.IntN(2))
			e.tell(reopenLog)
		},
		func() { must(e.t, os.Truncate(path, 0)) },
		func() {
			// A long soak has storms of more than kvscope reads.
			size := min(100<<20, 2<<20+e.random.IntN(1+int(length.Seconds())<<18))
			line := e.logLine(e.clock.Now(), "ERROR", fmt.Sprintf("Error in preprocessing prompt inputs: %0200d", 0))
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
			must(e.t, err)
			defer file.Close()
			_, err = file.Write(bytes.Repeat(line, size/len(line)))
			must(e.t, err)
			e.add("MiB of log storms", size>>20)
		},
	}
	for _, i := range e.random.Perm(len(steps)) {
		steps[i]()
		e.awaitRounds(e.t, 1+e.random.IntN(2))
	}
	// This one is logged again and again, so it is found whatever a storm makes kvscope skip.
	e.suffer(hashesDiffer)
}
