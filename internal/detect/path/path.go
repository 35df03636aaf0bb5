// Package path asks which kind of link carries an engine's KV, and whether it should have a better one.
//
// It sets the bytes of KV that the engine moved against the bytes that each kind of link carried meanwhile.
package path

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/transfers"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	Placement
	links    linkCounters
	exporter exporterRates
	staging  staging

	// pending is what the links carried in the rounds that may belong to the next transfers to end.
	pending carried
	// waited counts the rounds for which pending has waited for a link's counter.
	waited int
	// lastWaited is set if the last comparison had to.
	lastWaited bool
	// recent halves with each comparison, and fresh counts the transfers since the last.
	recent carried
	fresh  float64
	// sampled is what the probes last saw, since they sample only now and then.
	sampled sample

	// Latest is what the last agreeing comparisons said, from latestFrom.
	Latest     model.Path
	latestFrom time.Time
	agreeing   int
	// Settled is the last path that enough comparisons agreed on. Findings go by it, and it outlasts a restart.
	Settled model.Path
	wasFast model.Path
	fastAt  time.Time

	// fallback is the evidence of tcp_fallback, and offTCP counts the comparisons in a row that spoke against it.
	fallback []string
	offTCP   int
	leftTCP  bool
}

const (
	// Bytes and transfers are counted apart, so one comparison may be off at the edges of its window.
	comparisonsToSettle = 2
	// mostWaited is how many rounds a link's counter is given to bring a new reading.
	mostWaited = 3
	// A fall from a fast path to TCP costs each transfer more than these, and the mix of sizes or a busy CPU usually less.
	slowdownInDoubt, leastDelayInDoubt = 3, 5 * time.Millisecond
)

// Of returns the engine's Detector.
func Of(e *detector.Engine) *Detector { return detector.Of[*Detector](e) }

// Likely is the Settled path, or the Latest until there is one.
func (d *Detector) Likely() model.Path { return cmp.Or(d.Settled, d.Latest, model.PathUnknown) }

// IsFast reports whether the KV is seen to take a path that is not TCP.
func (d *Detector) IsFast() bool {
	return d.Likely() != model.PathUnknown && d.Likely() != model.PathTCP
}

// JustLeftTCP reports whether a fallback to TCP ended in this round.
func (d *Detector) JustLeftTCP() bool { return d.leftTCP }

// Recent is the transfers that the path was last worked out from.
func (d *Detector) Recent() transfers.Timing { return d.recent.kv }

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	counter := transfers.Of(e)
	d.leftTCP = false
	d.notePeers(e)
	// A new start may take another path. Its finding, and the path that it had, stay until that shows.
	if e.Restarted() || counter.Step != nil && counter.Restarted {
		d.pending, d.recent, d.fresh, d.sampled, e.Report.Route = carried{}, carried{}, 0, sample{}, nil
	}
	if !d.gather(e, counter) {
		return
	}

	if seen := leadingTransport(d.recent.hits); seen.transport != "" {
		d.sampled, d.sampled.at = seen, e.Now
	}
	route := d.route(e)
	e.Report.Route, d.fresh = &route, 0
	if route.Path != model.PathUnknown {
		d.staging.observe(route.Path, d.recent.hits)
	}
	d.recent.halve()
	d.settle(e, route)
}

// gather adds the round's bytes, and reports whether there are enough new transfers to compare them with.
func (d *Detector) gather(e *detector.Engine, counter *transfers.Counter) bool {
	// The engine's own series count the KV of its ranks on other nodes too, which does not cross this node's links.
	localShare := 1.0
	if counter.ByMetrics {
		localShare = e.Account.Transport.LocalShare
	}
	transmits := e.Account.Transport.Pushes || counter.Writes()
	round, stale := d.links.read(e, transmits, localShare)
	round.kv = counter.Round.Total()
	slowed, unsettled := d.slowed(round.kv), d.recent.kv.Transfers == 0 || d.Latest != "" && d.agreeing < comparisonsToSettle
	e.Report.PathInDoubt = slowed || unsettled && round.kv.Transfers > 0
	// Comparisons that wait for a resting counter span several rounds each, and would outweigh the new path for long.
	if slowed && (stale || d.lastWaited) {
		d.pending, d.recent, d.fresh, d.lastWaited = carried{}, carried{}, 0, false
	}
	d.exporter.observe(e.Links.GPUs, round.kv.Bytes*localShare, transmits, e.Now)

	underWay := e.Account.Life.Waiting > 0 || counter.Step != nil && counter.Step.Open > 0
	if counter.Round.Counted && !underWay && round.kv.Transfers+d.pending.kv.Transfers == 0 {
		d.pending.dropBefore(round)
		return false
	}
	// Where the reading of either side is late, the two are compared once it has caught up.
	d.pending.add(round)
	if d.pending.kv.Transfers == 0 || !counter.Round.Counted {
		return false
	}
	if stale && d.waited < mostWaited {
		d.waited++
		return false
	}
	// A link that has come into sight is compared from now on.
	if len(d.pending.bytes) > len(d.recent.bytes) {
		d.recent, d.fresh = carried{}, 0
	}
	d.recent.add(d.pending)
	d.lastWaited = d.waited > 0
	d.fresh, d.pending, d.waited = d.fresh+d.pending.kv.Transfers, carried{}, 0
	return d.fresh >= e.MinRequests()/comparisonsToSettle*counter.Round.PerRequest && d.recent.kv.Bytes > 0
}

// slowed reports whether a round's transfers took so much longer than recent ones of their size that the path may have changed.
func (d *Detector) slowed(kv transfers.Timing) bool {
	if kv.Transfers == 0 || d.recent.kv.Bytes == 0 {
		return false
	}
	usual := kv.Bytes * d.recent.kv.Seconds / d.recent.kv.Bytes
	return kv.Seconds > slowdownInDoubt*usual && kv.Seconds-usual > kv.Transfers*leastDelayInDoubt.Seconds()
}

func (d *Detector) settle(e *detector.Engine, route model.Route) {
	// An unknown path says something only if it is surely not TCP.
	if route.Path == model.PathUnknown && !ratios(route.Carried).ruledOut(model.PathTCP) {
		return
	}
	if route.Path != d.Latest {
		d.Latest, d.agreeing, d.latestFrom = route.Path, 0, e.Now
	}
	d.agreeing++
	d.offTCP++
	if route.Path == model.PathTCP {
		d.offTCP = 0
	}
	if d.fallback != nil && d.offTCP >= comparisonsToSettle {
		d.fallback, d.Settled, d.leftTCP = nil, "", true
	}
	if d.agreeing < comparisonsToSettle || route.Path == model.PathUnknown {
		return
	}
	d.Settled = route.Path
	if route.Path != model.PathTCP {
		d.wasFast, d.fastAt = route.Path, e.Now
	} else if better := d.betterThanTCP(e); better != "" {
		d.fallback = []string{fmt.Sprintf("Its KV has ridden TCP since %s, at %s/s for each rank.", wording.Clock(d.latestFrom), wording.Bytes(route.Speed)), route.Evidence, better}
	}
}

// betterThanTCP says what faster path the engine has, or had.
func (d *Detector) betterThanTCP(e *detector.Engine) string {
	switch {
	case d.wasFast != "":
		return fmt.Sprintf("Until %s its path was %s.", wording.Clock(d.fastAt), d.wasFast)
	case e.Links.NodeHasRDMA:
		var names []string
		for _, port := range e.Links.Ports {
			if port.IsFast() && len(names) < transfers.MostNamed {
				names = append(names, port.Name())
			}
		}
		if len(names) == 0 {
			return "The node has an active RDMA port, but the engine uses only others."
		}
		return "The node has active RDMA ports, such as " + model.CleanLabel(strings.Join(names, ", ")) + "."
	case e.Links.HasNVLink() && d.allPeersOnNode(e):
		return "Its peers are on this node, and its GPUs have NVLink."
	default:
		return ""
	}
}

// Judge implements detector.Detector.
func (d *Detector) Judge(_ *detector.Engine, verdicts *detector.Verdicts) {
	if d.fallback != nil {
		verdicts.Add(model.TransportDegraded, detector.Fault(catalogue.TCPFallback, model.Warning, d.fallback...))
	}
	verdicts.Add(model.TransportDegraded, d.staging.verdict())
}
