package network

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// credentials are a process's effective user and capabilities.
type credentials struct {
	known        bool
	uid          uint64
	capabilities uint64
}

func credentialsOf(folder string) credentials {
	status := readText(folder, "status")
	users, capabilities := wordsAfter(status, "Uid:"), wordsAfter(status, "CapEff:")
	if len(users) < 2 || len(capabilities) == 0 {
		return credentials{}
	}
	uid, uidErr := strconv.ParseUint(users[1], 10, 32)
	mask, maskErr := strconv.ParseUint(capabilities[0], 16, 64)
	return credentials{uidErr == nil && maskErr == nil, uid, mask}
}

func (c credentials) has(capability int) bool { return c.capabilities&(1<<capability) != 0 }

// lockLimit is nil if the process may lock any amount, or if that is not known.
func lockLimit(folder string, who credentials) *uint64 {
	// The kernel honours the capability only in the first user namespace.
	users := strings.Fields(readText(folder, "uid_map"))
	firstNamespace := len(users) == 0 || slices.Equal(users, []string{"0", "0", "4294967295"})
	limits := wordsAfter(readText(folder, "limits"), "Max locked memory")
	if !who.known || who.has(unix.CAP_IPC_LOCK) && firstNamespace || len(limits) == 0 {
		return nil
	}
	soft, err := strconv.ParseUint(limits[0], 10, 64)
	if err != nil {
		return nil // "unlimited"
	}
	return &soft
}

// readText returns a small file that the kernel writes; nothing if it cannot be read.
func readText(path ...string) string {
	content, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(content))
}

func wordsAfter(text, heading string) []string {
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, heading); found {
			return strings.Fields(rest)
		}
	}
	return nil
}
