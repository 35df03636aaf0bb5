package network

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/proc"
)

var (
	errEnded     = errors.New("it has ended")
	errOtherPIDs = errors.New("--path.procfs shows another PID namespace than kvscope's: run it in the host's (hostPID)")
	errRetagged  = errors.New("it is in another net_cls or net_prio cgroup (v1) than kvscope, and its sockets would take on kvscope's traffic class")
)

// lender is a process whose sockets can be borrowed, each for the length of one question:
// https://man7.org/linux/man-pages/man2/pidfd_getfd.2.html.
type lender struct{ pidfd int }

func openLender(p proc.Process) (lender, error) {
	pidfd, err := unix.PidfdOpen(p.PID, 0)
	if err == nil {
		err = checkLender(p, pidfd)
		if err == nil {
			return lender{pidfd}, nil
		}
		unix.Close(pidfd)
	}
	if _, gone := os.Stat(p.Path("")); gone != nil {
		return lender{}, gone
	} else if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		err = errOtherPIDs // here that number is nobody's, or a thread's
	}
	return lender{}, err
}

func (l lender) close() { unix.Close(l.pidfd) }

// checkLender makes sure that the pidfd is of the process, and that borrowing changes nothing.
func checkLender(p proc.Process, pidfd int) error {
	if p.PIDOf(pidfd) != p.PID {
		return errOtherPIDs
	}
	if ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0); ended > 0 {
		return errEnded
	}
	// The kernel moves a socket into the traffic class of whoever receives it.
	if !p.SharesTrafficClass() {
		return errRetagged
	}
	return nil
}

// measure returns a socket's counts, or EBADF if the descriptor no longer holds it.
func (l lender) measure(file proc.File, inode uint64, isTCP bool) (socket, error) {
	if !isTCP && otherProtocol(file) {
		// The answer is of whatever has that number by now.
		if !file.StillOpen() {
			return socket{}, unix.EBADF
		}
		return socket{ignored: true}, nil
	}
	// The duplicate shares its flags with the engine's, so it must never become an os.File or a net.Conn, which set them.
	duplicate, err := unix.PidfdGetfd(l.pidfd, file.Number, 0)
	if err != nil {
		return socket{}, err
	}
	defer unix.Close(duplicate)

	var stat unix.Stat_t
	if err := unix.Fstat(duplicate, &stat); err != nil || stat.Ino != inode || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return socket{}, unix.EBADF
	}
	info, err := unix.GetsockoptTCPInfo(duplicate, unix.IPPROTO_TCP, unix.TCP_INFO)
	switch {
	case errors.Is(err, unix.EOPNOTSUPP), errors.Is(err, unix.ENOPROTOOPT), err == nil && info.State == unix.BPF_TCP_LISTEN:
		return socket{ignored: true}, nil
	case err != nil:
		return socket{}, err
	}
	return socket{counts: counts{sent: info.Bytes_sent - info.Bytes_retrans, received: info.Bytes_received}}, nil
}

// otherProtocol tells a socket that is not TCP without borrowing it.
func otherProtocol(file proc.File) bool {
	var name [32]byte
	n, err := unix.Getxattr(file.Path(), "system.sockprotoname", name[:])
	return err == nil && !strings.Contains(string(name[:n]), "TCP")
}
