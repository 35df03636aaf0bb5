package detect

import (
	"math"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// tally counts requests, and those among them that went wrong.
type tally struct{ bad, total float64 }

func (t tally) share() float64 {
	if t.total <= 0 {
		return 0
	}
	return min(1, t.bad/t.total)
}

// exceeds reports whether the share lies above an expected one by more than chance.
func (t tally) exceeds(share float64) bool {
	return t.bad-share*t.total >= model.Sigmas*math.Sqrt(t.total*share*(1-share))
}

// unlikelyRun is how many events in a row, each with this chance, come once in a million.
func unlikelyRun(chance float64) float64 {
	if chance <= 0 {
		return 0
	}
	return math.Log(model.RareChance) / math.Log(min(chance, 0.999))
}

// excess sums the bad requests beyond a tolerated share (a CUSUM). It counts
// requests and not time, so it serves at any rate.
type excess struct {
	// The tally runs from when the sum last left zero.
	tally
	from                          time.Time
	score, recovery, slowRecovery float64
	// steps have passed since then, and the latest bad one was the lastBad-th.
	steps, lastBad int
	raised         bool
}

func (x *excess) open() bool { return x.score > 0 }

func (x *excess) accumulate(from time.Time, seen tally, tolerated float64, thresholds model.Thresholds) {
	if !x.open() {
		*x = excess{from: from}
	}
	// One step brings at most half of what is needed, so that a burst raises nothing.
	gain := min(seen.bad-tolerated*seen.total, thresholds.MinRequests/2)
	x.score = min(max(0, x.score+gain), 2*thresholds.MinRequests)
	x.bad, x.total, x.steps = x.bad+seen.bad, x.total+seen.total, x.steps+1
	if gain > 0 {
		x.lastBad = x.steps
	}
}

// sustained reports whether the excess is large, and outlasts a burst that a
// reading happened to cut in two.
func (x *excess) sustained(thresholds model.Thresholds) bool {
	return x.score >= thresholds.MinRequests && x.lastBad >= 3 && x.lastBad == x.steps
}

// recover follows a raised fault. It reports whether more requests have stayed
// under the calm share than the fault could have let through, or very many
// under the tolerated one.
func (x *excess) recover(seen tally, calm, tolerated float64, thresholds model.Thresholds) bool {
	needed := max(thresholds.MinRequests, unlikelyRun(1-max(x.share(), 2*calm)))
	slowlyNeeded := 2 * max(thresholds.MinRequests, unlikelyRun(1-tolerated))
	x.recovery = max(0, x.recovery+min(seen.total-seen.bad/calm, needed/3))
	x.slowRecovery = max(0, x.slowRecovery+min(seen.total-seen.bad/tolerated, slowlyNeeded/12))
	// The tally leaves out a recovery, which would otherwise put itself off.
	if seen.bad > 0 || x.recovery < needed/3 {
		x.bad, x.total = x.bad+seen.bad, x.total+seen.total
	}
	return x.recovery >= needed || x.slowRecovery >= slowlyNeeded
}
