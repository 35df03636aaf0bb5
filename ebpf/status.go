package ebpf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/bufferpool"
)

const usualStatusBytes, maxStatusBytes = 3 << 10, 1 << 20

var statusBuffers bufferpool.Slot[bytes.Buffer]

// status is a part of /proc/PID/status.
type status struct {
	// code changes when a library is loaded.
	code string
	// pids are from the procfs's namespace inwards.
	pids []string
}

func readStatus(file *os.File) (status, error) {
	// With room for all of it, the kernel writes the text once.
	buffer := statusBuffers.Take()
	defer statusBuffers.Keep(buffer)
	buffer.Reset()
	buffer.Grow(usualStatusBytes)
	_, err := buffer.ReadFrom(io.NewSectionReader(file, 0, maxStatusBytes))
	text := buffer.Bytes()
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return status{}, err
	}
	s := status{code: field(text, "VmExe") + field(text, "VmLib"), pids: strings.Fields(field(text, "NSpid"))}
	if s.code == "" {
		// A zombie has no memory.
		return s, errGone
	}
	return s, nil
}

func field(text []byte, name string) string {
	_, rest, _ := bytes.Cut(text, []byte("\n"+name+":"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(bytes.TrimSpace(value))
}

// ownPID returns a process's PID in kvscope's namespace, by which the kernel filters probes.
func ownPID(folder string, pids []string) (int, error) {
	// Not cleaned, so that it is the procfs which really holds the folder.
	self := folder + "/../self/"
	text, _ := os.ReadFile(self + "status")
	depth := len(strings.Fields(field(text, "NSpid"))) - 1
	if depth >= 0 && depth < len(pids) {
		pid, _ := strconv.Atoi(pids[depth])
		// Deeper down, it may be in a namespace beside ours, where the number means another process.
		if pid > 0 && (depth == 0 || outerPID(self, pid) == pids[0]) {
			return pid, nil
		}
	}
	return 0, model.Failf(model.ReasonUnsupported,
		"probes cannot be limited to it from kvscope's PID namespace: share the host's (hostPID), and give that namespace's procfs")
}

// outerPID returns what the procfs of self calls a process of our namespace.
func outerPID(self string, pid int) string {
	descriptor, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(descriptor)
	text, _ := os.ReadFile(fmt.Sprintf("%sfdinfo/%d", self, descriptor))
	return field(text, "Pid")
}
