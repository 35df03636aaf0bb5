package demo

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/simulate"
)

const (
	// healthyRounds show the pair at work before the first fault.
	healthyRounds = 3
	// restRounds lets the terminal be read before the faults are played again.
	restRounds = 15
	barWidth   = 24
)

// faults are played in turn, each for some rounds, and each once the findings of the last have cleared.
var faults = []struct {
	fault      simulate.Fault
	share      float64
	rounds     int
	begin, end string
}{
	{simulate.ParamsNotIssued, 1, 6, "An upgrade makes prefill stop returning kv_transfer_params. Answers stay correct, and nothing is logged.", "The upgrade is rolled back."},
	{simulate.RequestDropped, 0.8, 6, "The router drops most requests after prefill, which keeps their blocks. No metric of vLLM's counts them.", "The router is mended."},
	{simulate.OverTCP, 1, 5, "UCX loses the RDMA card and falls back on TCP. Every transfer still succeeds, and nothing warns.", "UCX has the card again."},
}

// story breaks and mends the pair by the count of rounds, and prints what the exporter makes of it.
type story struct {
	out      io.Writer
	pair     *simulate.Live
	web      *toolkit.FlagConfig
	interval time.Duration
	onEnd    func()

	start time.Time
	// breakAt is the round of the next fault, or of the one that is not over yet.
	round, breakAt     int
	played             int
	external, computed float64
}

func (s *story) tell(status *model.Status, events []detect.Event) {
	if s.round == 0 {
		s.start, s.breakAt = status.Time, healthyRounds
	} else {
		s.tellTraffic(status)
	}
	for _, event := range events {
		s.tellEvent(event)
	}

	next := faults[s.played%len(faults)]
	switch fixAt := s.breakAt + next.rounds; {
	case s.round == s.breakAt:
		s.pair.Do(func(p *simulate.Pair) { p.SetFault(next.fault, next.share) })
		fmt.Fprintf(s.out, "\n>>> Simulated fault: %s\n\n", next.begin)
	case s.round == fixAt:
		s.pair.Do(func(p *simulate.Pair) { p.SetFault(simulate.None, 0) })
		fmt.Fprintf(s.out, "\n>>> Simulated fix: %s\n\n", next.end)
	case s.round > fixAt && len(status.Findings) == 0:
		s.played, s.breakAt = s.played+1, s.round+1
		if s.played%len(faults) == 0 {
			s.breakAt += restRounds
			s.onEnd()
		}
	}
	s.round++
}

// introduce is called in the second round. If the port is in use, the demo has ended by then, and prints only the error.
func (s *story) introduce() {
	scheme := "http"
	if *s.web.WebConfigFile != "" {
		scheme = "http(s)"
	}
	fmt.Fprintf(s.out, "kvscope demo. The two engines and their traffic are simulated; the exporter is the real one.\n")
	fmt.Fprintf(s.out, "Watch it on the status page, %s://%s/ (also /metrics and /api/v1/findings). Ctrl-C ends it.\n\n", scheme, (*s.web.WebListenAddresses)[0])
	fmt.Fprintf(s.out, "Decode's prompt tokens every %s: # arrived from prefill, . computed again. held is prefill's _reqs_to_send.\n\n", s.interval)
}

func (s *story) tellTraffic(status *model.Status) {
	if s.round == 1 {
		s.introduce()
	}
	var held int
	for _, assessment := range status.Engines {
		count, _, _ := report.Held(assessment.Engine)
		held += count
	}
	for _, assessment := range status.Engines {
		if assessment.Role != model.RoleDecode {
			continue
		}
		counters := assessment.Engine.Metrics.Value.Counters
		external, computed := counters[model.ExternalTokens]-s.external, counters[model.ComputedTokens]-s.computed
		s.external, s.computed = counters[model.ExternalTokens], counters[model.ComputedTokens]

		bar := strings.Repeat(" ", barWidth)
		if total := external + computed; total > 0 {
			arrived := int(math.Round(barWidth * external / total))
			bar = strings.Repeat("#", arrived) + strings.Repeat(".", barWidth-arrived)
		}
		fmt.Fprintf(s.out, "%4.0fs  [%s]  external_kv_transfer %6.0f  local_compute %6.0f  held %3d  path %s\n",
			status.Time.Sub(s.start).Seconds(), bar, external, computed, held, cmp.Or(assessment.Route, &model.Route{Path: model.PathUnknown}).Path)
	}
}

func (s *story) tellEvent(event detect.Event) {
	f := event.Finding
	if event.Change != detect.Cleared {
		fmt.Fprintf(s.out, "\n%s\n", report.Text(f))
		return
	}
	fmt.Fprintf(s.out, "\nCLEARED  %s on %s. It lasted %s.\n\n", f.Kind, f.Engine, f.ClearedAt.Sub(f.RaisedAt).Round(time.Second))
}
