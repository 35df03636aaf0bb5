package watch

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
)

// stepper runs a Watcher's rounds one at a time, each to its end.
type stepper struct {
	*Watcher
	t   *testing.T
	now time.Time
}

func newStepper(t *testing.T, options Options) *stepper {
	options.Node, options.Logger, options.Interval, options.Timeout = "node", slog.New(slog.DiscardHandler), time.Hour, time.Hour
	watcher, err := New(options)
	must(t, err)
	return &stepper{watcher, t, time.Now()}
}

// step returns the servers of the next round, and the causes in their logs.
func (s *stepper) step() (servers []Server, causes []model.Cause) {
	s.now = s.now.Add(5 * time.Second)
	for s.discover(s.t.Context()); s.scanning; {
		s.discover(s.t.Context())
	}
	for _, t := range s.targets() {
		if read := t.beginLog(s.now, s.since, &s.Options); read != nil {
			read(s.t.Context())()
		}
	}
	servers = s.round(s.now).Servers
	for _, server := range servers {
		for _, batch := range server.Log.Value {
			for _, event := range batch.Events {
				causes = append(causes, event.Cause)
			}
		}
	}
	return servers, causes
}

func TestCrashedEnginesLastLinesAreRead(t *testing.T) {
	for name, lastRoundFailed := range map[string]bool{"log up": false, "log down at the last look": true} {
		t.Run(name, func(t *testing.T) {
			node := discovertest.NewNode(t)
			output, err := os.Create(t.TempDir() + "/vllm.log")
			must(t, err)
			defer output.Close()
			node.Stdout = output
			launcher := node.Start("vllm serve qwen --port %d", discovertest.Bind(t, anyPort).Port)
			s := newStepper(t, Options{Discover: true, ProcPath: node.Proc})
			if servers, _ := s.step(); len(servers) != 1 || !servers[0].Log.Up() {
				t.Fatalf("its log is not followed: %+v", servers)
			}
			if lastRoundFailed {
				s.targets()[0].Log.Failure = model.Failf(model.ReasonNotFound, "it ended between the scan and the reading")
			}

			launcher.Exit()
			s.step()
			// Its workers outlive it, and the line has no end.
			_, err = output.WriteString("RuntimeError: NIXL compatibility hash mismatch")
			must(t, err)
			_, causes := s.step()
			equal(t, "causes", causes, []model.Cause{catalogue.CompatHashMismatch})
			servers, _ := s.step()
			equal(t, "servers left", len(servers), 0)
		})
	}
}

func TestRoundsGoOnWhileALogIsBeingRead(t *testing.T) {
	path := t.TempDir() + "/vllm.log"
	s := newStepper(t, Options{Specs: specs(t, "127.0.0.1:1,log=%s", path)})
	s.step()
	must(t, os.WriteFile(path, []byte("NIXL compatibility hash mismatch\n"), 0o600))
	slow := s.targets()[0].beginLog(s.now, s.since, &s.Options)

	s.now = s.now.Add(s.Timeout)
	servers, _ := s.step()
	equal(t, "reason", servers[0].Log.Down().Reason, model.ReasonTimeout)
	slow(t.Context())()
	servers, causes := s.step()
	equal(t, "causes", causes, []model.Cause{catalogue.CompatHashMismatch})
	equal(t, "up", servers[0].Log.Up(), true)
}

func TestLogsCanBeTurnedOff(t *testing.T) {
	servers, _ := newStepper(t, Options{Specs: specs(t, "127.0.0.1:1,log=%s", os.Args[0]), Logs: LogOptions{Off: true}}).step()
	equal(t, "reason", servers[0].Log.Down().Reason, model.ReasonDisabled)
}
