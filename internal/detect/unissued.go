package detect

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// unissuedDetector raises transfer_stopped on a prefill that keeps no blocks for
// decode. vLLM notes each request that is to be handed over in _reqs_to_process,
// and takes it out with its entry in _reqs_to_send. A request that never gets
// that entry stays there for ever: an orphan.
type unissuedDetector struct {
	// prefilled counts the engine's finished prompts, from before kvscope looked.
	prefilled float64
	// last is the previous reading, since only orphans that last through two count.
	last *orphans
	// base is where the counts stood when an episode would have begun, and
	// latest where they stood when the orphans last grew.
	base, latest orphans
	// ended is set once an episode has ended, which shows that the engine is a prefill.
	raised, ended bool
	// lost counts the orphans of the episode.
	lost float64
	// calm counts the readings since they last grew.
	calm int
}

type orphans struct {
	at time.Time
	// The set also has the requests that run, so their number lies between least and most.
	least, most           float64
	prefilled, unfinished float64
}

// maxRunning stands in for the running requests of an engine without metrics.
const maxRunning = 2048

func (e *engine) observeOrphans() {
	if e.Metrics.Time.IsZero() { // then only the requests that are seen held can be counted
		e.unissued.prefilled += float64(e.sendQueue.seen - e.sendQueue.seenBefore)
	}
	if count, known := e.countOrphans(); known {
		e.unissued.observe(count, e.Policy.Thresholds)
	}
}

func (e *engine) countOrphans() (count orphans, known bool) {
	busy, unfinished := float64(maxRunning), 0.0
	if e.Metrics.Up() {
		unfinished = e.meter.totals.running + e.meter.totals.waiting
		busy = unfinished
	}
	for _, rank := range e.State.Value {
		if rank.Details == nil || rank.Details.ToProcess == nil {
			return orphans{}, false
		}
		if own := float64(*rank.Details.ToProcess - rank.HeldCount); !known || own < count.most {
			count, known = orphans{at: e.State.Time, least: max(0, own-busy), most: max(0, own), unfinished: unfinished}, true
		}
	}
	return count, known
}

func (d *unissuedDetector) observe(count orphans, thresholds model.Thresholds) {
	previous := d.last
	count.prefilled, d.last = d.prefilled, &count
	if previous == nil {
		return
	}
	now := *previous
	now.least, now.most = min(now.least, count.least), min(now.most, count.most)
	enough := thresholds.MinRequests

	if d.raised {
		if grown := now.most - d.latest.most; grown > 0 && grown >= (now.prefilled-d.latest.prefilled)/4 {
			d.lost += grown
			d.latest, d.calm = now, 0
			return
		}
		if now.most < d.latest.most/2 { // a restart, which proves nothing
			d.latest, d.calm = *d.last, 0
			return
		}
		if d.calm++; d.calm >= 2 && now.prefilled-d.latest.prefilled-d.latest.unfinished >= enough {
			d.raised, d.ended, d.base = false, true, now
		}
		return
	}
	// Older orphans are taken at their most, or a queue that hid them would bring them back as new.
	switch lost, grown, prefilled := now.least-d.base.most, now.most-d.base.most, now.prefilled-d.base.prefilled; {
	case lost >= enough && lost >= prefilled/2:
		d.raised, d.lost, d.latest, d.calm = true, lost, now, 0
	case grown <= 0, grown < prefilled/4:
		d.base = now
	}
}

// withOrphans replaces what the metrics say of transfer_stopped, where the workers know better.
func (e *engine) withOrphans(fromMetrics model.Verdict) model.Verdict {
	d := &e.unissued
	switch {
	case !d.raised && d.ended && e.State.Up() && !e.Metrics.Up():
		return model.Verdict{Kind: model.TransferStopped, Judgement: model.Healthy}
	case !d.raised:
		return fromMetrics
	case !e.State.Up():
		return model.Verdict{Kind: model.TransferStopped, Missing: "the workers' memory cannot be read"}
	}
	since := "since the engine started"
	if !d.base.at.IsZero() {
		since = "since " + wording.Clock(d.base.at)
	}
	return model.Verdict{
		Kind: model.TransferStopped, Judgement: model.Faulty, Cause: catalogue.ParamsNotIssued, Severity: model.Critical,
		Evidence: []string{
			fmt.Sprintf("This prefill finished %s %s that were marked for decode, and kept the blocks of none.", requests(d.lost), since),
			"They are still in its _reqs_to_process, and never reached _reqs_to_send. Decode has to compute these prompts again.",
		},
	}
}
