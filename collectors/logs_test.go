package collectors

import (
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
	"github.com/kvscope/kvscope/internal/watch/watchtest"
)

func causesIn(round watch.Round) (causes []model.Cause) {
	for _, server := range round.Servers {
		for _, batch := range server.Log.Value {
			for _, event := range batch.Events {
				causes = append(causes, event.Cause)
			}
		}
	}
	return causes
}

func TestCrashedEnginesLastLinesAreRead(t *testing.T) {
	node := discovertest.NewNode(t)
	output, err := os.Create(t.TempDir() + "/vllm.log")
	must(t, err)
	defer output.Close()
	node.Stdout = output
	launcher := node.Start("vllm serve qwen --port %d", discovertest.Bind(t, anyPort).Port)

	synctest.Test(t, func(t *testing.T) {
		next := watchtest.Rounds(t, watch.Options{Sources: watch.Sources{Logs(&Options{})}, Discover: true, ProcPath: node.Proc})
		if servers := next().Servers; len(servers) != 1 || !servers[0].Log.Up() {
			t.Fatalf("its log is not followed: %+v", servers)
		}
		launcher.Exit()
		next()
		// Its workers outlive it, and the line has no end.
		_, err = output.WriteString("RuntimeError: NIXL compatibility hash mismatch")
		must(t, err)
		equal(t, "causes", causesIn(next()), []model.Cause{catalogue.CompatHashMismatch})
		equal(t, "servers left", len(next().Servers), 0)
	})
}

func TestAJobsEngineIsBlamedForItsCrashAndNotForTheJobsEnd(t *testing.T) {
	const (
		lost  = "ERROR 08-01 12:00:00 [w.py:3] Handshake with p1 failed\nTraceback (most recent call last):\nzmq.error.Again: Resource temporarily unavailable\n"
		fatal = "ERROR 08-01 12:00:00 [core.py:9] EngineCore encountered a fatal error.\nTraceback (most recent call last):\n" +
			"  File \"/x/vllm/distributed/kv_transfer/kv_connector/v1/nixl_connector.py\", line 7, in %s\n%s\n"
	)
	for name, test := range map[string]struct {
		lastLines string
		want      []model.Cause
	}{
		"it loses its peer":    {lost, nil},
		"it dies of that":      {fmt.Sprintf(fatal, "get_finished", "nixl._bindings.nixlRemoteDisconnectError: NIXL_ERR_REMOTE_DISCONNECT"), nil},
		"it crashes":           {lost + fmt.Sprintf(fatal, "get_finished", "KeyError: 3"), []model.Cause{catalogue.ConnectorCrashed}},
		"it dies of a failure": {fmt.Sprintf(fatal, "_nixl_handshake", "zmq.error.Again: Resource temporarily unavailable"), []model.Cause{catalogue.SideChannelTimeout}},
	} {
		t.Run(name, func(t *testing.T) {
			node, folder := discovertest.NewNode(t), t.TempDir()
			output, err := os.Create(t.TempDir() + "/vllm.log")
			must(t, err)
			defer output.Close()
			node.Stdout, node.Env = output, []string{"SLURM_JOB_ID=7"}
			launcher := node.Start("vllm serve qwen --port %d", discovertest.Bind(t, anyPort).Port)
			writer, err := recording.Create(folder)
			must(t, err)

			var raised []model.Cause
			judge, cfg := detect.New(), &config.Config{}
			look := func(at time.Time, servers []model.Server) {
				_, events := judge.Next(join.Snapshot(at, model.Node{}, servers, cfg))
				for _, event := range events {
					raised = append(raised, event.Finding.Cause)
				}
			}
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(time.Date(2026, 8, 1, 12, 0, 0, 0, time.UTC)))
				next := watchtest.Rounds(t, watch.Options{Sources: watch.Sources{Metrics(), Logs(&Options{})}, Discover: true, ProcPath: node.Proc, Text: watch.UsedText})
				for i := range 5 {
					if i == 1 {
						_, err := output.WriteString(test.lastLines)
						must(t, err)
						launcher.Exit()
					}
					round := next()
					must(t, writer.Round(round, cfg))
					look(round.Time, round.Readings())
				}
			})
			equal(t, "raised live", raised, test.want)

			recorded, err := recording.Open(folder, recording.Options{})
			must(t, err)
			raised, judge = nil, detect.New()
			for at, servers := range recorded.Play() {
				look(at, servers)
			}
			equal(t, "raised in a replay", raised, test.want)
		})
	}
}

func TestALineOfANamedLogIsHandedOnOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := t.TempDir() + "/vllm.log"
		next := watchtest.Rounds(t, watch.Options{Sources: watch.Sources{Logs(&Options{})}, Specs: specs(t, "127.0.0.1:1,log=%s", path)})
		equal(t, "reason", next().Servers[0].Log.Down().Reason, model.ReasonNotFound)

		must(t, os.WriteFile(path, []byte("NIXL compatibility hash mismatch\n"), 0o600))
		var causes []model.Cause
		for range 4 {
			causes = append(causes, causesIn(next())...)
		}
		equal(t, "causes", causes, []model.Cause{catalogue.CompatHashMismatch})
	})
}
