//go:build cgo

package nixlprobe_test

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/internal/testenv/nixltest"
	"github.com/kvscope/kvscope/nixlprobe"
)

type pair struct {
	here, there *nixlprobe.Agent
	name        string
	peer        *nixlprobe.Peer
}

func connect(t *testing.T, path string, memory nixlprobe.Memory) pair {
	library, p := try(nixlprobe.Open(path)), pair{name: rand.Text()}
	p.here = try(library.NewAgent(nixlprobe.Config{Name: p.name, Size: 8, Memory: memory}))
	p.there = try(library.NewAgent(nixlprobe.Config{Name: rand.Text(), Size: 16, Memory: memory, Device: 1}))
	p.peer = try(p.here.Connect(try(p.there.Endpoint())))
	t.Cleanup(func() { p.close(t) })
	return p
}

func (p pair) close(t *testing.T) {
	if err := errors.Join(p.here.Close(), p.there.Close()); err != nil {
		t.Error(err)
	}
}

func (p pair) exchange(t *testing.T) {
	try(p.there.WriteAt([]byte("abcdefgh"), 8))
	try(p.peer.Transfer(t.Context(), nixlprobe.Read, []nixlprobe.Segment{{Local: 0, Remote: 14, Length: 2}, {Local: 5, Remote: 8, Length: 3}}, "a\x00b"))
	try(p.peer.Transfer(t.Context(), nixlprobe.Read, []nixlprobe.Segment{{Local: 2, Remote: 11, Length: 1}}, ""))
	try(p.peer.Transfer(t.Context(), nixlprobe.Write, []nixlprobe.Segment{{Length: 8}}, "written"))

	var arrived []nixlprobe.Notification
	testenv.Eventually(t, "two notifications", func() bool {
		arrived = append(arrived, try(p.there.Notifications())...)
		return len(arrived) >= 2
	})
	if want := []nixlprobe.Notification{{From: p.name, Text: "a\x00b"}, {From: p.name, Text: "written"}}; !slices.Equal(arrived, want) {
		t.Errorf("got %q, want %q", arrived, want)
	}
	got := make([]byte, 16)
	try(p.there.ReadAt(got, 0))
	if string(got) != "ghd\x00\x00abcabcdefgh" {
		t.Errorf("the peer's buffer is %q", got)
	}
}

func fails(t *testing.T, err, kind error, says string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want %v with %q", err, kind, says)
	}
}

func second[T any](_ T, err error) error { return err }

func freedAll(t *testing.T, library *testenv.StandIn) {
	t.Helper()
	if made, freed := len(library.Calls("make")), len(library.Calls("drop")); made == 0 || made != freed {
		t.Errorf("%s made %d things, and freed %d", library.Path, made, freed)
	}
}

func TestAgentsMoveBytesAndRefuseBadArguments(t *testing.T) {
	library := nixltest.NIXL(t)
	p := connect(t, library.Path, nixlprobe.Host)
	p.exchange(t)

	// Misuse is an error, and never reaches NIXL.
	for _, s := range []nixlprobe.Segment{{Length: 9}, {Remote: 16, Length: 1}, {Local: -1, Length: 1}, {Local: 1, Length: math.MaxInt64}, {Length: -1}, {}} {
		fails(t, second(p.peer.Transfer(t.Context(), nixlprobe.Write, []nixlprobe.Segment{s}, "")), nil, "segment 0")
	}
	one := []nixlprobe.Segment{{Length: 1}}
	fails(t, second(p.peer.Transfer(t.Context(), "erase", one, "")), nil, "needs an operation")
	fails(t, second(p.peer.Transfer(t.Context(), nixlprobe.Read, nil, "")), nil, "a segment")
	fails(t, second(p.here.ReadAt(make([]byte, 2), 7)), nil, "outside")
	fails(t, second(p.here.WriteAt(nil, -1)), nil, "outside")
	fails(t, second(p.here.Connect(nixlprobe.Endpoint{})), nil, "not valid")
	for _, config := range []nixlprobe.Config{{Size: 1, Memory: nixlprobe.Host}, {Name: "a", Memory: nixlprobe.Host}, {Name: "a", Size: 1, Memory: "disk"}} {
		fails(t, second(try(nixlprobe.Open(library.Path)).NewAgent(config)), nil, "")
	}

	library.Write(testenv.State{"fail_write": true})
	err := second(p.peer.Transfer(t.Context(), nixlprobe.Write, one, ""))
	if status, is := errors.AsType[*nixlprobe.StatusError](err); !is || *status != (nixlprobe.StatusError{Function: "post_xfer_req", Status: -2}) {
		t.Errorf("got %v", err)
	}
	library.Write(testenv.State{"never_end": true})
	fails(t, second(p.peer.Transfer(testenv.Briefly(t), nixlprobe.Read, one, "")), context.DeadlineExceeded, "")

	p.close(t)
	fails(t, second(p.peer.Transfer(t.Context(), nixlprobe.Read, one, "")), nixlprobe.ErrClosed, "")
	fails(t, second(p.here.ReadAt(make([]byte, 1), 0)), nixlprobe.ErrClosed, "")
	fails(t, second(p.here.Notifications()), nixlprobe.ErrClosed, "")
}

func TestUnusableLibrariesAreRefused(t *testing.T) {
	old := nixltest.StandIn(t, "nixl_capi_get_notifs")
	stub := nixltest.NIXL(t)
	stub.Write(testenv.State{"stub": true})
	for path, says := range map[string]string{
		"": "empty", t.TempDir() + "/absent.so": "No such file", old.Path: "lacks nixl_capi_get_notifs", stub.Path: "stub", stub.Path + ".state": "libfaults",
	} {
		fails(t, second(nixlprobe.Open(path)), nixlprobe.ErrNoLibrary, says)
	}
}

func TestGPUMemoryAndThatAllIsFreed(t *testing.T) {
	testenv.Alone(t, func(libraries string) {
		standIn := nixltest.StandIn(t)
		start := func(size int64, device int) error {
			return second(try(nixlprobe.Open(standIn.Path)).NewAgent(nixlprobe.Config{Name: rand.Text(), Size: size, Memory: nixlprobe.GPU, Device: device}))
		}
		cuda := nixltest.CUDA(t, libraries)
		fails(t, start(1, 2), nixlprobe.ErrNoGPU, "CUDA_ERROR_INVALID_DEVICE")
		fails(t, start(1<<30, 0), nixlprobe.ErrNoGPU, "CUDA_ERROR_OUT_OF_MEMORY")
		os.Setenv("UCX_TLS", "bogus")
		fails(t, start(1, 0), nil, "create_backend returned -2")
		os.Unsetenv("UCX_TLS")

		p := connect(t, standIn.Path, nixlprobe.GPU)
		p.exchange(t)
		p.close(t)
		freedAll(t, standIn)
		freedAll(t, cuda)
		if len(cuda.Calls("make context 1")) != 1 {
			t.Errorf("GPU 1 was not used: %q", cuda.Calls("make"))
		}
	})
}
