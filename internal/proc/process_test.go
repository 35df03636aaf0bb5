package proc

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestStatIsReadWhateverTheProcessIsCalled(t *testing.T) {
	const rest = " 41 42 42 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 1 0 12345 "
	for text, want := range map[string]Stat{
		"42 (vllm) S" + rest + "8192 1\n":        {Parent: 41, Start: 12345, HasMemory: true},
		"42 (a) Z 1 (b\n) R" + rest + "8192 1\n": {Parent: 41, Start: 12345, HasMemory: true},
		"42 (vllm) Z" + rest + "0 0\n":           {Parent: 41, Start: 12345, Zombie: true},
		"42 (vllm) S 41 42":                      {},
		"":                                       {},
	} {
		if got, ok := ParseStat([]byte(text)); got != want || ok != (want != Stat{}) {
			t.Errorf("%q: got %+v, %v; want %+v", text, got, ok, want)
		}
	}
}

func TestLinksStayInTheEnginesRoot(t *testing.T) {
	p := Process{t.TempDir(), 7}
	if err := errors.Join(
		os.MkdirAll(p.Path("root"), 0o700),
		os.WriteFile(p.Path("file"), []byte("outside"), 0o600),
		os.WriteFile(p.Path("root/file"), []byte("inside"), 0o600),
		os.Symlink("/", p.Path("cwd")),
		os.Symlink("../file", p.Path("root/up")),
		os.Symlink("/file", p.Path("root/absolute")),
		os.Symlink(p.Path("file"), p.Path("root/out")),
	); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"file": "inside", "/file": "inside", "/../file": "inside", "/up": "inside", "/absolute": "inside", "/out": ""} {
		if got, err := p.ReadInside(name); string(got) != want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestOnlyRegularFilesAreOpened(t *testing.T) {
	folder := t.TempDir()
	if err := errors.Join(unix.Mkfifo(folder+"/fifo", 0o600), os.WriteFile(folder+"/file", nil, 0o600), os.Symlink("file", folder+"/link")); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"/proc/self/status", os.DevNull, folder, folder + "/fifo", folder + "/link"} {
		if _, err := OpenRegular(path, unix.O_NOFOLLOW); !errors.Is(err, ErrWrongType) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestAWalkOfTooManyFilesIsRefused(t *testing.T) {
	err := Process{"/proc", os.Getpid()}.EachFile(1, func(f File) error { return errors.New("visited " + f.Target) })
	if !errors.Is(err, ErrTooManyFiles) {
		t.Errorf("got %v", err)
	}
}
