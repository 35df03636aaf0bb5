//go:build cgo

package dcgm

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/kvscope/kvscope/collectors/gpu/dcgm/dcgmtest"
	"github.com/kvscope/kvscope/internal/model"
)

// holder is a process with one socket. In every network namespace, socket 1 listens
// on 0.0.0.0:5555, socket 2 on 0.0.0.0:5556, and socket 3 on 127.0.0.2:5555.
type holder struct {
	name, network string
	socket        int
}

// procWith returns a proc filesystem in which kvscope's network namespace is "ours".
func procWith(t *testing.T, processes ...holder) string {
	root := t.TempDir()
	put := func(create func(content, path string) error, content, path string) {
		path = filepath.Join(root, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := create(content, path); err != nil {
			t.Fatal(err)
		}
	}
	file := func(content, path string) error { return os.WriteFile(path, []byte(content), 0o600) }
	const row = "0: %08X:%04X 00000000:0000 0A 0:0 0:0 0 0 0 %d\n"
	table := fmt.Sprintf(row+row+row, 0, 5555, 1, 0, 5556, 2, binary.NativeEndian.Uint32([]byte{127, 0, 0, 2}), 5555, 3)
	put(os.Symlink, "ours", "thread-self/ns/net")
	for i, p := range processes {
		put(file, p.name+"\n", fmt.Sprint(i+1, "/comm"))
		put(file, table, fmt.Sprint(i+1, "/net/tcp"))
		put(os.Symlink, p.network, fmt.Sprint(i+1, "/ns/net"))
		put(os.Symlink, fmt.Sprintf("socket:[%d]", p.socket), fmt.Sprint(i+1, "/fd/3"))
	}
	return root
}

func TestOnlyASocketOfTheHostEngineIsChosen(t *testing.T) {
	stranger := holder{"lmcache", "ours", 1}
	for name, test := range map[string]struct {
		processes []holder
		want      string
	}{
		"on every address":             {[]holder{{"nv-hostengine", "ours", 1}}, "127.0.0.1:5555"},
		"on one address":               {[]holder{stranger, {"nv-hostengine", "ours", 3}}, "127.0.0.2:5555"},
		"a stranger has the port":      {[]holder{stranger}, ""},
		"it has another port":          {[]holder{stranger, {"nv-hostengine", "ours", 2}}, ""},
		"it has the port in a pod":     {[]holder{stranger, {"nv-hostengine", "pod", 1}}, ""},
		"no other process is in sight": {nil, ""},
	} {
		if got, failure := findHostEngine(procWith(t, test.processes...)); got != test.want || (failure == nil) != (got != "") {
			t.Errorf("%s: got %q (%v), want %q", name, got, failure, test.want)
		}
	}
}

func TestAStrangerThatTakesThePortIsNotDialled(t *testing.T) {
	root := procWith(t, holder{"nv-hostengine", "ours", 1})
	withEngine(t, Options{ProcPath: root}, []dcgmtest.GPU{hopper()}, func(r rig) {
		r.when(1, nil)
		r.equal(os.WriteFile(root+"/1/comm", []byte("lmcache\n"), 0o600), nil)
		r.reader.Close()
		r.whenDown(model.ReasonUnreachable)
		r.equal(r.Calls("connect"), []string{"connect 127.0.0.1:5555 0"})
	})
}
