package golden

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var (
	update = flag.Bool("update", false, "rewrite the files in testdata/want")
	expand = flag.String("expand", "", "write the text behind each digest into this folder, to compare two commits")
)

// compare holds got against testdata/want/name.txt.
func compare(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", "want", name+".txt")
	if *update {
		write(t, path, got)
	}
	want, err := os.ReadFile(path)
	must(t, err)
	if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")); diff != "" {
		t.Errorf("%s differs; if that is meant, run with -update (-want +got):\n%s", path, diff)
	}
}

// digest stands for a text that is too long to keep, or is not ours to keep.
func digest(t *testing.T, name, text string) string {
	t.Helper()
	if *expand != "" {
		write(t, filepath.Join(*expand, name+".txt"), text)
	}
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text)))
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
