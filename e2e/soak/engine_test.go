package soak

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// engine is a place on the node, which one stand-in after another fills. One goroutine at a time uses it.
type engine struct {
	*soak
	blueprint
	t      *testing.T
	name   string
	random *rand.Rand

	launcher  *exec.Cmd
	workerPID int
	orders    io.Writer
	answers   *os.File
	// complaints are what the stand-in printed before it had a log file, or under Docker.
	complaints bytes.Buffer
}

func (s *soak) newEngine(number int, role model.Role, docker bool) *engine {
	e := &engine{soak: s, t: s.t, random: rand.New(rand.NewPCG(*seed, uint64(number)))}
	e.blueprint = blueprint{Folder: s.folder, Role: role, Port: 8000 + number, SideChannel: 5600 + 2*number}
	if docker {
		e.Container = fmt.Sprintf("%064x", number)
	}
	e.name = fmt.Sprint("node:", e.Port)
	must(s.t, os.MkdirAll(filepath.Dir(e.logPath()), 0o700))
	return e
}

func (e *engine) pid() int { return e.launcher.Process.Pid }

// launch starts a stand-in, with the PID given if that is free, and waits until it serves.
func (e *engine) launch(pid int) {
	e.Seed = e.random.Uint64()
	e.launcher = again(engineVariable, toJSON(e.t, e.blueprint), "vllm", "serve", "simulated-model", "--port", strconv.Itoa(e.Port),
		"--kv-transfer-config", fmt.Sprintf(`{"kv_connector":"NixlConnector","kv_role":%q}`, kvRoles[e.Role]))
	e.launcher.Env = append(e.launcher.Env, fmt.Sprint("VLLM_NIXL_SIDE_CHANNEL_PORT=", e.SideChannel))
	answers, theirs, err := os.Pipe()
	must(e.t, err)
	e.complaints.Reset()
	e.launcher.Dir, e.launcher.ExtraFiles, e.answers = e.Folder, []*os.File{theirs}, answers
	e.launcher.Stdout, e.launcher.Stderr = &e.complaints, &e.complaints
	e.orders, err = e.launcher.StdinPipe()
	must(e.t, err)

	if start := func() { must(e.t, e.launcher.Start()) }; pid == 0 {
		start()
	} else {
		withPID(e.t, pid, start)
	}
	theirs.Close()
	e.tell(ping)
	e.count("engine started")
}

func (e *engine) tell(next order) {
	e.t.Helper()
	fmt.Fprintln(e.orders, next)
	if _, err := fmt.Fscanln(e.answers, &e.workerPID); err != nil {
		e.kill()
		e.t.Fatalf("%s has ended by itself:\n%s%s", e.name, &e.complaints, endOf(e.logPath()))
	}
}

// signal reaches all of the engine's processes.
func (e *engine) signal(signal syscall.Signal) { must(e.t, syscall.Kill(-e.pid(), signal)) }

// kill returns once the engine's PIDs are free.
func (e *engine) kill() {
	e.signal(syscall.SIGKILL)
	_ = e.launcher.Wait() // it reports the kill
	e.answers.Close()
	e.eventually(e.t, "its processes to be reaped", func() bool { return syscall.Kill(-e.pid(), 0) != nil })
}

// await waits for a round, later than the call, of which done is true.
func (e *engine) await(what string, done func(*round) bool) *round {
	e.t.Helper()
	return e.awaitRound(e.t, e.name+" "+what, done)
}

// awaitSight waits until all of the engine's sources have been read since the call.
func (e *engine) awaitSight() *round {
	e.t.Helper()
	return e.awaitSightAfter(e.awaitRounds(e.t, 1).Elapsed)
}

// awaitQuiet waits until kvscope has passed on all that happened before the call. It holds a logged failure back for a second.
func (e *engine) awaitQuiet() {
	e.t.Helper()
	e.awaitSightAfter(e.awaitSight().Elapsed + time.Second)
}

func (e *engine) awaitSightAfter(elapsed time.Duration) *round {
	e.t.Helper()
	return e.await("to be in full sight", func(r *round) bool {
		seen := r.Engines[e.name]
		return seen.PID == e.pid() && len(seen.Down) == 0 && seen.ReadAfter > elapsed && (seen.Receiving || e.Role == model.RolePrefill)
	})
}

func (e *engine) awaitTimeout(source string) {
	e.t.Helper()
	e.await("to time out on "+source, func(r *round) bool { return r.Engines[e.name].Down[source] == model.ReasonTimeout })
}

func (e *engine) awaitDeparture() {
	e.t.Helper()
	e.await("to be gone", func(r *round) bool {
		_, listed := r.Engines[e.name]
		return !listed
	})
}

// endOf returns the last of a file, for a failure's message.
func endOf(path string) []byte {
	text, _ := os.ReadFile(path)
	return text[max(0, len(text)-8<<10):]
}
