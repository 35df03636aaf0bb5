package proc

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
)

func TestAFileIsReadWholeWhateverTheBuffer(t *testing.T) {
	path := t.TempDir() + "/file"
	if _, err := ReadFile(path, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	for _, size := range []int{0, 1, 512, 100_000} {
		want := strings.Repeat("x", size)
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
		for _, buffer := range [][]byte{nil, make([]byte, 512)} {
			if got, err := ReadFile(path, buffer); err != nil || string(got) != want {
				t.Errorf("%d bytes with a buffer of %d: got %d, %v", size, len(buffer), len(got), err)
			}
		}
	}
}
