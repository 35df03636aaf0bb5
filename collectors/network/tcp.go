package network

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// keepReads is how long a socket is remembered after it was last seen. One that
// moves to another descriptor can be missed, and would then be counted anew.
const keepReads = 3

// listEvery bounds how late a socket is found that took the place of another kind of file.
// Listing a worker's descriptors costs more than asking its sockets.
const listEvery = 12

// tcpReader counts the TCP bytes of one server's processes. It is not safe for concurrent use.
type tcpReader struct {
	procPath string

	reads    int
	accounts map[int]*account
	// sockets are those of all the processes, by inode, so that a shared one counts once.
	sockets map[uint64]socket
}

type counts struct{ sent, received uint64 }

type account struct {
	counts
	// complete is set if the last read saw every socket, so that one not seen before is new.
	complete bool
	// held are its sockets, and files the number of its descriptors, as of the read in listed.
	held   []proc.File
	files  int64
	listed int
}

type socket struct {
	counts
	// ignored is set for one that is not TCP, or listens.
	ignored bool
	seen    int
}

// newTCPReader returns a tcpReader that has read no process yet.
func newTCPReader(procPath string) *tcpReader {
	return &tcpReader{procPath: procPath, accounts: map[int]*account{}, sockets: map[uint64]socket{}}
}

// Read returns each process's bytes since it was first read. A shared
// socket counts for the first of pids that holds it. A process that cannot be
// read is left out, and the failure says why, beside the values of the others.
// One that has ended is a failure only if all have.
func (r *tcpReader) Read(ctx context.Context, pids []int) (map[int]model.Traffic, *model.Failure) {
	r.reads++
	maps.DeleteFunc(r.accounts, func(pid int, _ *account) bool { return !slices.Contains(pids, pid) })
	maps.DeleteFunc(r.sockets, func(_ uint64, s socket) bool { return r.reads-s.seen > keepReads })

	traffic := map[int]model.Traffic{}
	var failure *model.Failure
	for _, pid := range pids {
		if r.accounts[pid] == nil {
			r.accounts[pid] = &account{}
		}
		a := r.accounts[pid]
		err := r.update(ctx, proc.Process{Mount: r.procPath, PID: pid}, a)
		a.complete = err == nil
		if a.complete {
			traffic[pid] = model.Traffic{TransmitBytes: new(a.sent), ReceiveBytes: new(a.received)}
		} else if failure == nil || failure.Reason == model.ReasonNoProcess {
			failure = bytesFailure(pid, err)
		}
	}
	if failure != nil && failure.Reason == model.ReasonNoProcess && len(traffic) > 0 {
		failure = nil
	}
	return traffic, failure
}

// update adds to a process's account what its sockets have carried since the last read.
func (r *tcpReader) update(ctx context.Context, p proc.Process, a *account) error {
	from, err := openLender(p)
	if err != nil {
		return err
	}
	defer from.close()

	// From Linux 6.2 the folder's size is the number of descriptors; before, it is zero.
	var folder unix.Stat_t
	_ = unix.Stat(p.Path("fd"), &folder) // listing it then says what is wrong
	if a.complete && folder.Size > 0 && folder.Size == a.files && r.reads-a.listed < listEvery {
		err := r.countHeld(ctx, from, a)
		if !errors.Is(err, unix.EBADF) {
			return err
		}
	}
	a.held, a.files, a.listed = a.held[:0], folder.Size, r.reads
	return p.EachFile(proc.UsualFiles, func(file proc.File) error {
		if _, isSocket := file.Socket(); !isSocket {
			return nil
		}
		a.held = append(a.held, file)
		err := r.count(from, a, file)
		if errors.Is(err, unix.EBADF) {
			return nil // closed meanwhile
		}
		return cmp.Or(err, ctx.Err())
	})
}

func (r *tcpReader) countHeld(ctx context.Context, from lender, a *account) error {
	for _, file := range a.held {
		if err := cmp.Or(r.count(from, a, file), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// count gives EBADF if the descriptor no longer holds its socket.
func (r *tcpReader) count(from lender, a *account, file proc.File) (err error) {
	inode, _ := file.Socket()
	last, known := r.sockets[inode]
	if last.seen == r.reads {
		return nil
	}
	now := last
	if !last.ignored {
		now, err = from.measure(file, inode, known)
		if err != nil {
			return err
		}
	}
	if known || a.complete {
		a.sent += growth(last.sent, now.sent)
		a.received += growth(last.received, now.received)
	}
	now.seen = r.reads
	r.sockets[inode] = now
	return nil
}

// growth allows for a socket that was connected anew, which starts again from zero.
func growth(last, now uint64) uint64 {
	if now < last {
		return now
	}
	return now - last
}

func bytesFailure(pid int, err error) *model.Failure {
	reason := model.ReasonUnsupported
	switch {
	case errors.Is(err, fs.ErrPermission):
		return model.Failf(model.ReasonDenied, "may not ask the sockets of process %d for their bytes: "+
			"grant kvscope CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, and allow pidfd_getfd in its seccomp profile", pid)
	case errors.Is(err, unix.ENOSYS):
		return model.Failf(reason, "counting a process's TCP bytes needs pidfd_getfd, which came with Linux 5.6")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ESRCH), errors.Is(err, errEnded):
		reason = model.ReasonNoProcess
	case errors.Is(err, errOtherPIDs):
		reason = model.ReasonHidden
	case errors.Is(err, proc.ErrTooManyFiles):
		reason = model.ReasonTooLarge
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		reason = model.ReasonTimeout
	}
	return model.Failf(reason, "the TCP bytes of process %d cannot be counted: %v", pid, err)
}
