package prometheus3

import (
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/simulate/simulatetest"
)

const roundInterval = 5 * time.Second

// node is one kvscope, with default settings and the metrics of its own engines only.
type node struct {
	target
	seats                   []*seat
	roundPhase, scrapePhase time.Duration
	// unlisted is set if Prometheus does not know of the node.
	unlisted bool

	// judge is nil while kvscope is down, and status until its first round.
	judge  *detect.Judge
	status *model.Status
	// delivered has an entry for each scrape that brought a round's readings.
	delivered []delivery
}

type delivery struct{ scraped, read time.Time }

// seat is an engine's place on a node, which outlasts its restarts.
type seat struct {
	engine *simulate.Engine
	seen   model.Engine
	// away is set while the engine does not answer.
	away bool
}

func (n *node) stop()  { n.judge, n.status = nil, nil }
func (n *node) start() { n.judge = detect.New() }

func (n *node) round(now time.Time) {
	if n.judge == nil {
		return
	}
	snapshot := model.Snapshot{Time: now}
	for _, s := range n.seats {
		if s.away {
			s.seen.Metrics.Failure = model.Failf(model.ReasonUnreachable, "connection refused")
		} else {
			s.seen.Metrics = model.Reading[model.Metrics]{Value: simulatetest.Metrics(s.engine), Time: now}
		}
		snapshot.Engines = append(snapshot.Engines, s.seen)
	}
	n.status, _ = n.judge.Next(snapshot)
}

// serve returns the node's /metrics, or nothing while kvscope is down.
func (n *node) serve(now time.Time) ([]*dto.MetricFamily, error) {
	if n.judge == nil {
		return nil, nil
	}
	if n.status != nil {
		n.delivered = append(n.delivered, delivery{scraped: now, read: n.status.Time})
	}
	return metrics.Collector{
		Status:       func() *model.Status { return n.status },
		ConfigLoaded: func() bool { return true },
		Now:          func() time.Time { return now },
	}.Gather()
}
