package golden

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/watch/join"
)

// scrapeEvery is how many rounds pass between the scrapes that a transcript keeps.
const scrapeEvery = 10

// transcript is a kvscope that writes down all that an operator could learn from it.
type transcript struct {
	judge  *detect.Judge
	start  time.Time
	rounds int
	last   *model.Status
	// changes has a line for each finding that was raised, updated or cleared.
	changes strings.Builder
	// words are the findings' texts and the blind spots, and series the scrapes.
	words, series strings.Builder
}

func newTranscript() *transcript { return &transcript{judge: detect.New()} }

func (tr *transcript) round(t *testing.T, at time.Time, node model.Node, servers []model.Server) {
	if tr.rounds == 0 {
		tr.start = at
	}
	status, events := tr.judge.Next(join.Snapshot(at, node, servers, &config.Config{}))
	tr.last = status
	for _, event := range events {
		f := event.Finding
		fmt.Fprintf(&tr.changes, "  %4.0f s %s %s %s/%s %s\n", at.Sub(tr.start).Seconds(), event.Change, f.Engine, f.Kind, f.Cause, f.Severity)
		tr.words.WriteString(report.Text(f))
	}
	tr.rounds++
	if tr.rounds%scrapeEvery == 0 {
		tr.scrape(t)
	}
}

func (tr *transcript) scrape(t *testing.T) {
	status := tr.last
	for _, finding := range status.Findings {
		tr.words.WriteString(report.Text(finding))
	}
	for _, a := range status.Engines {
		fmt.Fprintln(&tr.words, tr.rounds, a.Engine.Name, a.Role, report.BlindSpots(a))
	}
	families, err := metrics.Collector{
		Status:       func() *model.Status { return status },
		ConfigLoaded: func() bool { return true },
		Now:          func() time.Time { return status.Time },
	}.Gather()
	must(t, err)
	for _, family := range families {
		if family.GetName() == "kvscope_build_info" {
			continue
		}
		for _, m := range family.GetMetric() {
			fmt.Fprint(&tr.series, tr.rounds, " ", family.GetName())
			for _, label := range m.GetLabel() {
				fmt.Fprintf(&tr.series, " %s=%s", label.GetName(), label.GetValue())
			}
			// Rounded, since processors differ in the last bits of a sum of products.
			fmt.Fprintf(&tr.series, " %.3f\n", m.GetGauge().GetValue()+m.GetCounter().GetValue()+float64(m.GetHistogram().GetSampleCount()))
		}
	}
}

// end returns the golden text: a heading with the digests, and the changes.
func (tr *transcript) end(t *testing.T, name string) string {
	if tr.last != nil {
		tr.scrape(t)
	}
	return fmt.Sprintf("%s: words %s, series %s\n%s", name,
		digest(t, "words/"+name, tr.words.String()), digest(t, "series/"+name, tr.series.String()), tr.changes.String())
}
