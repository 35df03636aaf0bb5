package collectors

import (
	"os"
	"testing"
	"testing/synctest"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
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
