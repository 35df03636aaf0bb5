package watch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

func specs(t *testing.T, format string, args ...any) []Spec {
	var specs []Spec
	for text := range strings.FieldsSeq(fmt.Sprintf(format, args...)) {
		spec, err := ParseSpec(text, "node")
		must(t, err)
		specs = append(specs, spec)
	}
	return specs
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestNewErrors(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for want, options := range map[string]Options{
		"both called node:8000": {Specs: specs(t, "localhost:8000 127.0.0.1:8000")},
		"--path.procfs":         {Discover: true, ProcPath: absent},
	} {
		if _, err := New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestRunEndsWithItsUser(t *testing.T) {
	watcher, err := New(Options{Interval: time.Hour})
	must(t, err)
	if err := watcher.Run(context.Background(), func(Round) error { return syscall.ENOSPC }); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v, want the user's error", err)
	}
}

func TestPick(t *testing.T) {
	node, socket := discovertest.NewNode(t), discovertest.Bind(t, "127.0.0.1:0").Serve(http.NotFoundHandler())
	node.Start("vllm serve stuck --port %d", socket.Port)
	core := node.Start("vllm serve qwen --port %d", socket.Port).Hold(socket).Spawn("VLLM::EngineCore")
	scanner, err := discover.NewScanner(node.Proc, "node")
	must(t, err)
	servers, err := scanner.Scan(discover.Query{Trusted: []int{core.PID}})
	must(t, err)
	servers = append(servers, discover.Server{Outside: netip.MustParseAddrPort("203.0.113.1:8000"), Identity: model.Identity{Name: "203.0.113.1:8000", PID: 1}}) // a pod that loads

	const none, listening, pod = -1, 1, 2
	for text, want := range map[string]int{
		fmt.Sprint("localhost:", socket.Port):              listening,
		fmt.Sprint("0.0.0.0:", socket.Port):                listening,
		fmt.Sprint("203.0.113.1:", socket.Port):            none,
		fmt.Sprint("llm.example,pid=", core.PID):           listening,
		fmt.Sprintf("localhost:%d,pid=%d", socket.Port, 2): none,
		"203.0.113.1:8000,name=pod":                        pod,
	} {
		equal(t, text, specs(t, "%s", text)[0].pick(servers), want)
	}
}

func TestRoundsOutlastSettingTheClock(t *testing.T) {
	for _, set := range []time.Duration{-3 * time.Hour, 3 * time.Hour} {
		for recording, wantWall := range map[bool]time.Duration{false: set + time.Minute, true: time.Minute} {
			now := time.Now()
			watcher, err := New(Options{EvenTime: recording, Now: func() time.Time { return now }})
			must(t, err)
			before := watcher.roundTime()
			now = testenv.ClockSet(now.Add(time.Minute), set)
			after := watcher.roundTime()
			equal(t, "time between the rounds", after.Sub(before), time.Minute)
			equal(t, fmt.Sprint("wall time between them, recording ", recording), after.UnixMilli()-before.UnixMilli(), wantWall.Milliseconds())
		}
	}
}
