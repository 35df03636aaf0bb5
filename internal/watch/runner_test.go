package watch_test

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/watchtest"
)

const counted model.Key[int64] = "counted"

// counter is a source whose value is the number of the read.
type counter struct {
	reads, closes atomic.Int64
	// The read numbered hangsAt ignores its deadline, until resume is closed.
	hangsAt int64
	resume  chan struct{}
	// failures are by the number of the read.
	failures map[int64]model.Reason
}

func sourceOf[S watch.Server | watch.Node](c *counter, about watch.About) watch.Sources {
	about.Name, c.resume = string(counted), make(chan struct{})
	read := func(context.Context, S) (int64, *model.Failure) {
		n := c.reads.Add(1)
		if n == c.hangsAt {
			<-c.resume
		}
		if reason, fails := c.failures[n]; fails {
			return 0, model.Failf(reason, "made up")
		}
		return n, nil
	}
	return watch.Sources{watch.SourceOf[S, int64]{About: about, Open: func(*watch.Env) watch.Reader[S, int64] {
		return watch.Reader[S, int64]{Read: read, Close: func() { c.closes.Add(1) }}
	}}}
}

// describe gives the value and the state of the source on the first server, or else on the node.
func describe(round watch.Round) string {
	reading := counted.In(round.Extra)
	if len(round.Servers) > 0 {
		reading = counted.In(round.Servers[0].Extra)
	}
	if down := reading.Down(); down != nil {
		return fmt.Sprint(reading.Value, " ", down.Reason)
	}
	return fmt.Sprint(reading.Value, " up")
}

func expect(t *testing.T, next func() watch.Round, rounds ...string) {
	t.Helper()
	var got []string
	for range rounds {
		got = append(got, describe(next()))
	}
	if !slices.Equal(got, rounds) {
		t.Errorf("got the rounds %q, want %q", got, rounds)
	}
}

func expectCloses(t *testing.T, c *counter, want int64) {
	t.Helper()
	synctest.Wait()
	if got := c.closes.Load(); got != want {
		t.Errorf("%d readers are closed, want %d", got, want)
	}
}

func TestAFailureKeepsTheLastValueAndIsLoggedOncePerReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		c := &counter{failures: map[int64]model.Reason{2: model.ReasonDenied, 3: model.ReasonDenied, 4: model.ReasonNoDevice}}
		next := watchtest.Rounds(t, watch.Options{Sources: sourceOf[watch.Node](c, watch.About{}), Logger: slog.New(slog.NewTextHandler(&log, nil))})
		expect(t, next, "1 up", "1 denied", "1 denied", "1 no_device", "5 up", "6 up")

		got := regexp.MustCompile(`INFO|WARN|reason=\w+`).FindAllString(log.String(), -1)
		if want := []string{"INFO", "WARN", "reason=denied", "INFO", "reason=no_device", "INFO"}; !slices.Equal(got, want) {
			t.Errorf("got the log:\n%s", &log)
		}
	})
}

func TestASlowPaceAppliesOnlyAfterASuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &counter{failures: map[int64]model.Reason{1: model.ReasonDenied}}
		next := watchtest.Rounds(t, watch.Options{Sources: sourceOf[watch.Node](c, watch.About{Every: 15 * time.Second}), Interval: 5 * time.Second})
		expect(t, next, "0 denied", "2 up", "2 up", "2 up", "3 up")
	})
}

func TestAStuckSourceIsNotAskedAgainAndShowsItsCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &counter{hangsAt: 2}
		next := watchtest.Rounds(t, watch.Options{Sources: sourceOf[watch.Node](c, watch.About{}), Interval: 5 * time.Second, Timeout: 7 * time.Second})
		expect(t, next, "1 up", "1 up", "1 up", "1 timeout")
		round := next()
		if got := round.Costs[string(counted)]; got != (model.Cost{Duration: 15 * time.Second}) || round.Sources[string(counted)] == nil {
			t.Errorf("got the cost %+v and the statuses %v, want 15 s and a failure", got, round.Sources)
		}
		close(c.resume)
		synctest.Wait()
		expect(t, next, "3 up")
	})
}

func TestASourceThatIsOffIsNotRead(t *testing.T) {
	for name, about := range map[string]watch.About{string(counted): {}, "other": {Switch: "other"}} {
		synctest.Test(t, func(t *testing.T) {
			about.Start = func(*watch.Env) func() { panic("started") }
			next := watchtest.Rounds(t, watch.Options{Sources: sourceOf[watch.Node](&counter{}, about), Off: map[string]bool{name: true}})
			expect(t, next, "0 disabled")
		})
	}
}

func TestAServerOutOfSightIsReadOnlyBySourcesThatNeedNoProcess(t *testing.T) {
	for withoutProcess, want := range map[bool]string{false: "0 no_process", true: "1 up"} {
		synctest.Test(t, func(t *testing.T) {
			spec, _ := watch.ParseSpec("127.0.0.1:1", "node")
			sources := sourceOf[watch.Server](&counter{}, watch.About{WithoutProcess: withoutProcess})
			expect(t, watchtest.Rounds(t, watch.Options{Sources: sources, Specs: []watch.Spec{spec}}), want)
		})
	}
}

// A restart can fall between two scans, and while a read is stuck with the process before.
func TestASuccessorInheritsNoReaderAndNoReading(t *testing.T) {
	node := discovertest.NewNode(t)
	launcher := node.Start("vllm serve qwen --port 1")
	synctest.Test(t, func(t *testing.T) {
		c := &counter{hangsAt: 2, failures: map[int64]model.Reason{3: model.ReasonDenied, 4: model.ReasonDenied}}
		next := watchtest.Rounds(t, watch.Options{Sources: sourceOf[watch.Server](c, watch.About{}), Discover: true, ProcPath: node.Proc})
		expect(t, next, "1 up", "1 up")

		launcher.Exit()
		launcher = node.Start("vllm serve qwen --port 1")
		expect(t, next, "0 denied")
		expectCloses(t, c, 0)
		close(c.resume)
		expectCloses(t, c, 1)
		expect(t, next, "0 denied", "5 up")

		launcher.Exit()
		next()
		expectCloses(t, c, 2)
	})
}

func TestAReaderThatOutlivesItsProcessIsKeptForTwoRounds(t *testing.T) {
	node := discovertest.NewNode(t)
	launcher := node.Start("vllm serve qwen --port 1")
	synctest.Test(t, func(t *testing.T) {
		// The last read before the end fails, as one does between the scan and the process's exit.
		c := &counter{failures: map[int64]model.Reason{2: model.ReasonDenied, 3: model.ReasonDenied}}
		sources := sourceOf[watch.Server](c, watch.About{WithoutProcess: true, OutlivesProcess: true})
		next := watchtest.Rounds(t, watch.Options{Sources: sources, Discover: true, ProcPath: node.Proc})
		expect(t, next, "1 up")
		launcher.Exit()
		launcher = node.Start("vllm serve qwen --port 1")
		expect(t, next, "1 denied", "1 denied")

		launcher.Exit()
		expect(t, next, "4 up", "5 up")
		expectCloses(t, c, 0)
		next()
		expectCloses(t, c, 1)
	})
}
