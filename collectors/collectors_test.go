package collectors

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
	"github.com/kvscope/kvscope/internal/watch/watchtest"
)

// From here to the first test is all that a new source takes, besides its line in All.

const oomScore model.Key[int] = "oom_score_adj"

var oomScoreMetric = metrics.OfServer(metrics.Gauge, "oom_score_adj", "What is added to the launcher's OOM score. From /proc/PID/oom_score_adj.")

func oomScores() watch.Source {
	return watch.ServerSource[int]{
		About: watch.About{Name: string(oomScore), Help: "Read how each engine's OOM score is adjusted.", Metrics: []*metrics.Metric{oomScoreMetric}},
		Read: func(_ context.Context, env *watch.Env, s watch.Server) (int, *model.Failure) {
			text, err := os.ReadFile(filepath.Join(env.ProcPath, strconv.Itoa(s.PID), "oom_score_adj"))
			if err != nil {
				return 0, model.AsFailure(err, model.ReasonNoProcess)
			}
			score, err := strconv.Atoi(strings.TrimSpace(string(text)))
			if err != nil {
				return 0, model.AsFailure(err, model.ReasonMalformed)
			}
			return score, nil
		},
		Export: func(score int, add metrics.Add) { add(oomScoreMetric, float64(score)) },
	}
}

func TestANewSourceReachesDetectorsMetricsAndReplay(t *testing.T) {
	node, sources := discovertest.NewNode(t), watch.Sources{oomScores()}
	launcher := node.Start("vllm serve qwen --port 1")
	must(t, os.WriteFile(filepath.Join(node.Proc, strconv.Itoa(launcher.PID), "oom_score_adj"), []byte("667\n"), 0o600))
	var round watch.Round
	synctest.Test(t, func(t *testing.T) {
		round = watchtest.Rounds(t, watch.Options{Sources: sources, Discover: true, ProcPath: node.Proc})()
	})

	status, _ := detect.New().Next(join.Snapshot(round.Time, round.Node, round.Readings(), &config.Config{}))
	engine := status.Engines[0].Engine
	equal(t, "the value that a detector gets", oomScore.In(engine.Extra).Value, 667)
	failure, listed := engine.Sources()[string(oomScore)]
	equal(t, "listed as up", listed && failure == nil, true)

	page := metrics.Collector{Status: func() *model.Status { return status }, ConfigLoaded: func() bool { return true }, Now: time.Now, Exports: sources.Exports()}
	families, err := page.Gather()
	must(t, err)
	var text strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&text, family)
		must(t, err)
	}
	for _, want := range []string{
		`kvscope_oom_score_adj{engine="node:1",pool="qwen"} 667`,
		`kvscope_scrape_collector_success{collector="oom_score_adj",engine="node:1",pool="qwen"} 1`,
		`kvscope_scrape_collector_duration_seconds{collector="oom_score_adj",engine="node:1",pool="qwen"} 0`,
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("/metrics lacks %s:\n%s", want, &text)
		}
	}

	folder := t.TempDir()
	writer, err := recording.Create(folder)
	must(t, err)
	must(t, writer.Readings(round.Servers[0].Server, time.Now()))
	recorded, err := recording.Open(folder, recording.Options{Extra: sources.ExtraTypes()})
	must(t, err)
	var replayed []int
	for _, servers := range recorded.Play() {
		replayed = append(replayed, oomScore.In(servers[0].Extra).Value)
	}
	equal(t, "replayed", replayed, []int{667})
}

func TestEachSourceHasANameOfItsOwn(t *testing.T) {
	// Recordings have files of these names.
	taken := map[string]bool{"trace": true, "gpus": true}
	for _, source := range All(&Options{}) {
		name := source.Describe().Name
		if taken[name] || !regexp.MustCompile(`^[a-z][a-z0-9_]*$`).MatchString(name) {
			t.Errorf("the name %q is taken, or is not fit for a flag, a label and a file", name)
		}
		taken[name] = true
	}
}
