package ebpf

import (
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/proc"
)

// FuzzLibraryLine wants a file's name, which the engine chooses, not to change which mapping is opened.
func FuzzLibraryLine(f *testing.F) {
	f.Add("/opt/nixl lib/libnixl.so (deleted)")
	f.Add("/usr/lib/libplugin_UCX.so")
	f.Fuzz(func(t *testing.T, path string) {
		found, _ := parseLibraries(strings.NewReader("07f00-07f80 r-xp 00000000 08:01 42     " + strings.ReplaceAll(path, "\n", `\012`) + "\n"))
		if len(found) > 1 || len(found) == 1 && (found[0].Start != 0x7f00 || found[0].End != 0x7f80 || found[0].File != proc.FileID{Device: "08:01", Inode: 42}) {
			t.Errorf("got %+v", found)
		}
	})
}
