// Package unissued asks whether a prefill keeps no blocks for the requests that it should hand over.
//
// A worker marks each such request when it comes, and takes the mark away when it lets go of the request's
// blocks. A request whose blocks were never held keeps its mark for ever: an orphan.
package unissued

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/detect/stranded"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	readAt time.Time
	// prefilled counts the engine's finished prompts, from before kvscope came.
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
	// unread runs while the workers' memory cannot be read.
	unread detector.Stopwatch
}

type orphans struct {
	at time.Time
	// The marks include the requests that run, so their number lies between least and most.
	least, most           float64
	prefilled, unfinished float64
}

const (
	// maxRunning stands in for the running requests of an engine without metrics.
	maxRunning = 2048
	// A fault begins where raisingShare of the prompts become orphans, and goes on while lastingShare do.
	raisingShare, lastingShare = 0.5, 0.25
	// calmReadings without new orphans are needed to end it, since they are counted a reading late.
	calmReadings = 2
)

// Raised reports whether the engine's memory shows that it keeps no blocks.
func Raised(e *detector.Engine) bool { return detector.Of[*Detector](e).raised }

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	if !e.Account.Part.Holds {
		*d = Detector{}
		return
	}
	if step := e.Account.Step; step != nil {
		d.prefilled += step.Prompts[model.TinyPrompt]
	}
	d.unread.Note(!e.State.Up(), e.Now, detector.GoneAfter)
	if d.unread.Reached(detector.GoneAfter) && e.Metrics.Up() {
		*d = Detector{prefilled: d.prefilled} // its end can no longer be seen, and the ledger takes over
	}
	if !e.State.Up() || e.State.Time.Equal(d.readAt) {
		return
	}
	d.readAt = e.State.Time
	if e.Metrics.Time.IsZero() { // then only the requests that are seen held can be counted
		_, newly := stranded.Of(e).Held()
		d.prefilled += newly
	}
	if count, known := countOrphans(e); known {
		d.follow(count, e.MinRequests())
	}
}

func countOrphans(e *detector.Engine) (count orphans, known bool) {
	busy, unfinished := float64(maxRunning), 0.0
	if e.Metrics.Up() {
		unfinished = e.Account.Life.Running + e.Account.Life.Waiting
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

func (d *Detector) follow(count orphans, enough float64) {
	previous := d.last
	count.prefilled, d.last = d.prefilled, &count
	if previous == nil {
		return
	}
	now := *previous
	now.least, now.most = min(now.least, count.least), min(now.most, count.most)

	if d.raised {
		if grown := now.most - d.latest.most; grown > 0 && grown >= lastingShare*(now.prefilled-d.latest.prefilled) {
			d.lost += grown
			d.latest, d.calm = now, 0
			return
		}
		if now.most < d.latest.most/2 { // a restart, which proves nothing
			d.latest, d.calm = *d.last, 0
			return
		}
		d.calm++
		if d.calm >= calmReadings && now.prefilled-d.latest.prefilled-d.latest.unfinished >= enough {
			d.raised, d.base = false, now
		}
		return
	}
	// Older orphans are taken at their most, or a queue that hid them would bring them back as new.
	switch lost, grown, prefilled := now.least-d.base.most, now.most-d.base.most, now.prefilled-d.base.prefilled; {
	case share.Test{Fewest: enough, Share: raisingShare}.Holds(share.Of(lost, max(lost, prefilled))):
		d.raised, d.lost, d.latest, d.calm = true, lost, now, 0
	case grown <= 0, grown < lastingShare*prefilled:
		d.base = now
	}
}

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	if !d.raised {
		return
	}
	if !e.State.Up() {
		verdicts.Add(model.TransferStopped, detector.Blind("the workers' memory cannot be read"))
		return
	}
	since := "since the engine started"
	if !d.base.at.IsZero() {
		since = "since " + wording.Clock(d.base.at)
	}
	verdicts.Add(model.TransferStopped, detector.Fault(catalogue.ParamsNotIssued, model.Critical,
		fmt.Sprintf("This prefill finished %s %s that were marked for decode, and kept the blocks of none.", wording.Requests(d.lost), since),
		e.Account.Words.NeverHeld+" Decode has to compute these prompts again."))
}
