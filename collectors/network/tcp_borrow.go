package network

import (
	"errors"
	"fmt"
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

// process lends its sockets, each for the length of one question.
type process struct {
	// folder is the process's, in /proc.
	folder string
	pidfd  int
}

func openProcess(folder string, pid int) (process, error) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	p := process{folder, pidfd}
	if err == nil {
		if err = p.check(pid); err == nil {
			return p, nil
		}
		p.close()
	}
	if _, gone := os.Stat(folder); gone != nil {
		return process{}, gone
	} else if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		err = errOtherPIDs // here that number is nobody's, or a thread's
	}
	return process{}, err
}

func (p process) close() { unix.Close(p.pidfd) }

// check makes sure that the pidfd is of the folder's process, and that borrowing changes nothing.
func (p process) check(pid int) error {
	// Not cleaned, so that it is kvscope in the very procfs that holds the folder, which numbers the pidfd its own way.
	self := p.folder + "/../self"
	info, _ := proc.ReadFile(fmt.Sprintf("%s/fdinfo/%d", self, p.pidfd), nil)
	if !strings.Contains(string(info), fmt.Sprintf("\nPid:\t%d\n", pid)) {
		return errOtherPIDs
	}
	if ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.pidfd), Events: unix.POLLIN}}, 0); ended > 0 {
		return errEnded
	}
	// The kernel moves a socket into these cgroups of whoever receives it.
	if networkCgroups(p.folder) != networkCgroups(self) {
		return errRetagged
	}
	return nil
}

func networkCgroups(folder string) string {
	var found strings.Builder
	text, _ := proc.ReadFile(folder+"/cgroup", nil)
	for line := range strings.Lines(string(text)) {
		_, rest, _ := strings.Cut(line, ":")
		if controllers, _, _ := strings.Cut(rest, ":"); strings.Contains(controllers, "net_cls") || strings.Contains(controllers, "net_prio") {
			found.WriteString(line)
		}
	}
	return found.String()
}

// measure returns a socket's counts, or EBADF if the descriptor no longer holds it.
func (p process) measure(number int, inode uint64, isTCP bool) (socket, error) {
	if !isTCP && p.otherProtocol(number) {
		// The answer is of whatever has that number by now.
		if target, _ := os.Readlink(p.path(number)); target != fmt.Sprintf("socket:[%d]", inode) {
			return socket{}, unix.EBADF
		}
		return socket{ignored: true}, nil
	}
	// The duplicate shares its flags with the engine's, so it must never become an os.File or a net.Conn, which set them.
	duplicate, err := unix.PidfdGetfd(p.pidfd, number, 0)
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
func (p process) otherProtocol(number int) bool {
	var name [32]byte
	n, err := unix.Getxattr(p.path(number), "system.sockprotoname", name[:])
	return err == nil && !strings.Contains(string(name[:n]), "TCP")
}

func (p process) path(number int) string { return fmt.Sprintf("%s/fd/%d", p.folder, number) }
