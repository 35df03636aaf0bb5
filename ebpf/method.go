package ebpf

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"sync"

	cilium "github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// method is a way to attach a program to functions.
type method int

const (
	multiLinks method = iota
	// perfEvents work on older kernels, but need CAP_SYS_ADMIN, and are slow to remove.
	perfEvents
)

// bestMethod asks the kernel whether it has uprobe_multi, with a PID filter that sees all
// threads. The fix for that filter also made a negative PID invalid, which is checked before
// the path is. So a link to a folder fails in one way with the fix, and in another without.
func bestMethod() (method, error) {
	program, err := cilium.NewProgram(&cilium.ProgramSpec{
		Type: cilium.Kprobe, AttachType: cilium.AttachTraceUprobeMulti, License: "MIT",
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOSYS) {
		return 0, failed(err, "load eBPF programs", grantBPF)
	} else if err != nil {
		return perfEvents, nil
	}
	defer program.Close()

	try := func(pid uint32) error {
		folder, err := link.OpenExecutable("/")
		if err == nil {
			_, err = folder.UprobeMulti(nil, program, &link.UprobeMultiOptions{Addresses: []uint64{1}, PID: pid})
		}
		return err
	}
	if errors.Is(try(uint32(os.Getpid())), unix.EBADF) && errors.Is(try(math.MaxUint32), unix.EINVAL) {
		return multiLinks, nil
	}
	return perfEvents, nil
}

// attach puts a program on offsets of a file, for all threads of one process.
// It returns the links that it made even if it fails.
func (m method) attach(program *cilium.Program, path string, offsets []uint64, pid int, onReturn bool) ([]link.Link, error) {
	if pid <= 0 {
		// To the kernel, that would mean every process.
		return nil, fmt.Errorf("invalid PID %d", pid)
	}
	file, err := link.OpenExecutable(path)
	if err != nil {
		return nil, err
	}
	many, one := file.UprobeMulti, file.Uprobe
	if onReturn {
		many, one = file.UretprobeMulti, file.Uretprobe
	}
	if m == multiLinks {
		l, err := many(nil, program, &link.UprobeMultiOptions{Addresses: offsets, PID: uint32(pid)})
		if err != nil {
			return nil, failed(err, "attach probes", grantBPF)
		}
		return []link.Link{l}, nil
	}
	var links []link.Link
	for _, offset := range offsets {
		l, err := one("nixl", program, &link.UprobeOptions{Address: offset, PID: pid})
		if err != nil {
			return links, failed(err, "attach probes", grantPerf)
		}
		links = append(links, l)
	}
	return links, nil
}

// detach closes links side by side, as each waits for a grace period of the kernel.
func detach(links []link.Link) {
	var closing sync.WaitGroup
	for _, l := range links {
		closing.Go(func() { l.Close() })
	}
	closing.Wait()
}
