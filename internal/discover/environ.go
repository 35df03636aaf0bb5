package discover

import (
	"io"
	"os"
	"path/filepath"
	"strings"
)

// maxEnvironBytes is above the 6 MiB that Linux lets a program start with.
const maxEnvironBytes = 8 << 20

// environOf returns all of a process's variables or none, so that a missing one means something.
// procfs's reader stops in silence at 1 MiB, which the variables of a namespace's Services can fill.
func (s *Scanner) environOf(pid int) []string {
	file, err := os.Open(filepath.Join(s.folder(pid), "environ"))
	if err != nil {
		return nil
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxEnvironBytes+1))
	if err != nil || len(text) > maxEnvironBytes {
		return nil
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == 0 })
}
