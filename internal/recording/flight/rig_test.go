package flight

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/kvscope/kvscope/collectors/scraper"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/simulate/simulatetest"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
)

const interval = 5 * time.Second

var (
	start    = time.Unix(1_800_000_000, 0)
	workload = simulate.Workload{Rate: 4, MinTokens: 400, MaxTokens: 4000, Generation: 2 * time.Second}
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a kvscope beside some of a simulated pool's engines.
type node struct {
	*Recorder
	pool    *simulate.Pool
	engines map[string]*simulate.Engine
	config  *config.Config
	judge   *detect.Judge
	// change, if set, may alter each round before it is judged.
	change func(*watch.Round)
}

func newNode(name string, pool *simulate.Pool, engines map[string]*simulate.Engine) *node {
	return &node{Recorder: New(name), pool: pool, engines: engines, config: &config.Config{}, judge: detect.New()}
}

func newPair(seed uint64) (*simulate.Pair, *node) {
	pair := simulate.NewPair(seed, start, simulate.Deployment{Inspectable: true}, workload)
	return pair, newNode("node", pair.Pool, map[string]*simulate.Engine{"prefill": pair.Prefill, "decode": pair.Decode})
}

func commandOf(kvRole string) []string {
	return []string{"vllm", "serve", simulate.Model, fmt.Sprintf(`--kv-transfer-config={"kv_connector":"NixlConnector","kv_role":%q}`, kvRole)}
}

var (
	prefillCommand = engines.Parse(commandOf("kv_producer"), nil, nil)
	decodeCommand  = engines.Parse(commandOf("kv_consumer"), nil, nil)
)

func (n *node) read(t testing.TB) watch.Round {
	round := watch.Round{Time: n.pool.Now()}
	for name, engine := range n.engines {
		server := watch.Server{Scrape: engine.Page()}
		page, err := scraper.Parse(bytes.NewReader(server.Scrape))
		must(t, err)
		server.Name, server.Metrics, server.Process.Command = name, model.Reading[model.Page]{Value: page, Time: round.Time}, decodeCommand
		for _, prefill := range n.pool.Prefills {
			if prefill == engine {
				server.Process.Command = prefillCommand
				server.State = model.Reading[[]model.RankState]{Value: simulatetest.Ranks(n.pool, engine), Time: round.Time}
			}
		}
		server.Settings = server.Process.Command.Settings
		round.Servers = append(round.Servers, server)
	}
	if n.change != nil {
		n.change(&round)
	}
	return round
}

func (n *node) round(t testing.TB) {
	round := n.read(t)
	status, events := n.judge.Next(join.Snapshot(round.Time, round.Node, round.Readings(), n.config))
	must(t, n.Record(round, n.config, status, events))
}

// run lets the nodes of one pool read in turn, so that their rounds are apart as real ones are.
func run(t testing.TB, length time.Duration, nodes ...*node) {
	for range length / interval {
		for _, n := range nodes {
			n.pool.Advance(interval / time.Duration(len(nodes)))
			n.round(t)
		}
	}
}

func save(t *testing.T, download Download, found bool) string {
	t.Helper()
	if !found {
		t.Fatal("there is nothing to download")
	}
	var archive bytes.Buffer
	must(t, download.Pack(&archive))
	file := filepath.Join(t.TempDir(), download.Name+".tar.gz")
	must(t, os.WriteFile(file, archive.Bytes(), 0o600))
	return file
}

func (n *node) saveIncident(t *testing.T, id string) string {
	download, found := n.Download(id)
	return save(t, download, found)
}

func (n *node) saveRecent(t *testing.T) string {
	download, found := n.Recent()
	return save(t, download, found)
}

func openAll(t *testing.T, files ...string) recording.Incident {
	t.Helper()
	all, err := recording.OpenAll(files, recording.Options{})
	must(t, err)
	if len(all.Damage) > 0 || len(all.Incidents()) != 1 {
		t.Fatalf("damage: %q; %d incidents", all.Damage, len(all.Incidents()))
	}
	return all.Incidents()[0]
}

// replay returns the findings of recordings, cleared ones too, but no remarks.
func replay(t *testing.T, files ...string) (findings []model.Finding) {
	t.Helper()
	judge, last := detect.New(), &model.Status{}
	for snapshot := range openAll(t, files...).Snapshots() {
		var events []detect.Event
		last, events = judge.Next(snapshot)
		for _, event := range events {
			if event.Change == detect.Cleared {
				findings = append(findings, event.Finding)
			}
		}
	}
	findings = append(findings, last.Findings...)
	model.SortFindings(findings)
	return slices.DeleteFunc(findings, func(f model.Finding) bool { return f.Severity == model.Info })
}

func titles(findings []model.Finding) (titles []string) {
	for _, f := range findings {
		title := fmt.Sprintf("%s %s/%s %s", f.Engine, f.Kind, f.Cause, f.Severity)
		if f.ClearedAt != nil {
			title += " cleared"
		}
		titles = append(titles, title)
	}
	return titles
}
