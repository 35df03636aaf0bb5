package detect

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/model"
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
	raised       bool
	// lost counts the orphans of the episode.
	lost float64
	// calm counts the readings since they last grew.
	calm int
}

type orphans struct {
	at               time.Time
	count, prefilled float64
}

// maxRunning stands in for the running requests of an engine without metrics.
const maxRunning = 2048

func (e *engine) countOrphans() (count float64, known bool) {
	busy := float64(maxRunning)
	if e.Metrics.Up() {
		busy = e.meter.totals.running + e.meter.totals.waiting
	}
	for _, rank := range e.State.Value {
		if rank.Details == nil || rank.Details.ToProcess == nil {
			return 0, false
		}
		if own := max(0, float64(*rank.Details.ToProcess-rank.HeldCount)-busy); !known || own < count {
			count, known = own, true
		}
	}
	return count, known
}

func (d *unissuedDetector) observe(at time.Time, count float64, thresholds model.Thresholds) {
	previous := d.last
	d.last = &orphans{at, count, d.prefilled}
	if previous == nil {
		return
	}
	now := *previous
	now.count = min(now.count, count)
	enough := thresholds.MinRequests

	if d.raised {
		if now.count > d.latest.count && now.count-d.latest.count >= (now.prefilled-d.latest.prefilled)/4 {
			d.lost += now.count - d.latest.count
			d.latest, d.calm = now, 0
			return
		}
		if now.count < d.latest.count/2 { // a restart, which proves nothing
			d.latest, d.calm = *d.last, 0
			return
		}
		if d.calm++; d.calm >= 2 && now.prefilled-d.latest.prefilled >= enough {
			d.raised, d.base = false, now
		}
		return
	}
	switch lost, prefilled := now.count-d.base.count, now.prefilled-d.base.prefilled; {
	case lost >= enough && lost >= prefilled/2:
		d.raised, d.lost, d.latest, d.calm = true, lost, now, 0
	case lost <= 0, lost < prefilled/4:
		d.base = now
	}
}

func (e *engine) unissuedVerdict() model.Verdict {
	d := &e.unissued
	if !e.State.Up() {
		return model.Verdict{Kind: model.TransferStopped, Missing: "the workers' memory cannot be read"}
	}
	since := "since the engine started"
	if !d.base.at.IsZero() {
		since = "since " + clock(d.base.at)
	}
	return model.Verdict{
		Kind: model.TransferStopped, Judgement: model.Faulty, Cause: model.ParamsNotIssued, Severity: model.Critical,
		Evidence: []string{
			fmt.Sprintf("This prefill finished %s %s that were marked for decode, and kept the blocks of none.", requests(d.lost), since),
			"They are still in its _reqs_to_process, and never reached _reqs_to_send. Decode has to compute these prompts again.",
		},
	}
}
