// Package share decides when the share of requests that go wrong is a fault, and when that is over.
//
// It counts requests and not time. So it serves at any rate, and idleness neither raises nor clears.
package share

import (
	"math"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// Tally counts requests, and those among them that went wrong.
type Tally struct{ Bad, Total float64 }

// Of returns a Tally.
func Of(bad, total float64) Tally { return Tally{bad, total} }

// Share is zero where there are no requests.
func (t Tally) Share() float64 {
	if t.Total <= 0 {
		return 0
	}
	return min(1, t.Bad/t.Total)
}

// Add counts more.
func (t *Tally) Add(more Tally) { t.Bad, t.Total = t.Bad+more.Bad, t.Total+more.Total }

// Fade weights what has been counted, and then adds more.
func (t *Tally) Fade(keep float64, more Tally) {
	t.Bad, t.Total = keep*t.Bad+more.Bad, keep*t.Total+more.Total
}

// Test is what a tally must show to be a fault. A field that is zero asks nothing.
type Test struct {
	// Fewest is how many requests must have gone wrong, and Share what part of all they must be.
	Fewest, Share float64
	// Usual is the share that goes wrong in good health. The tally must lie above it by more than chance.
	Usual float64
}

// Holds applies the test. With 100 requests and a usual share of 20%, chance
// explains up to 20 + 4.5 * sqrt(100 * 0.2 * 0.8) = 38 that went wrong.
func (test Test) Holds(t Tally) bool {
	chance := model.Sigmas * math.Sqrt(t.Total*test.Usual*(1-test.Usual))
	return t.Bad >= test.Fewest && t.Share() >= test.Share && t.Bad-test.Usual*t.Total >= chance
}

// UnlikelyRun is how many events in a row, each with this chance, come about only with model.RareChance.
func UnlikelyRun(chance float64) float64 {
	if chance <= 0 {
		return 0
	}
	const nearlyCertain = 0.999 // keeps the run finite
	return math.Log(model.RareChance) / math.Log(min(chance, nearlyCertain))
}

// Episode follows a share from its first bad request to its end.
type Episode struct {
	// The Tally runs from the time From.
	Tally
	From   time.Time
	Raised bool
	// Excess is the bad requests beyond the tolerated share, and never below zero (a CUSUM).
	Excess float64

	// steps have passed since From, and the latest bad one was the lastBad-th.
	steps, lastBad int
	// recovery and slowRecovery count the requests that speak for its end.
	recovery, slowRecovery float64
}

// Open reports whether more has lately gone wrong than is tolerated.
func (e *Episode) Open() bool { return e.Excess > 0 }

// Accumulate takes a step that began at a time. fewest is how many requests it takes to raise a finding.
func (e *Episode) Accumulate(from time.Time, seen Tally, tolerated, fewest float64) {
	if !e.Open() {
		*e = Episode{From: from}
	}
	// One step brings at most half of what is needed, so that a single burst raises nothing.
	gain := min(seen.Bad-tolerated*seen.Total, fewest/2)
	e.Excess = min(max(0, e.Excess+gain), 2*fewest)
	e.Add(seen)
	e.steps++
	if gain > 0 {
		e.lastBad = e.steps
	}
}

// LastingSteps is how many steps a fault must span. A burst may be cut in two by a scrape, but not in three.
const LastingSteps = 3

// Lasts reports whether the episode spans more steps than a burst can.
func (e *Episode) Lasts() bool { return e.steps >= LastingSteps }

// Sustained reports whether the excess is large, has lasted, and still grows.
func (e *Episode) Sustained(fewest float64) bool {
	return e.Excess >= fewest && e.lastBad >= LastingSteps && e.lastBad == e.steps
}

// Recover takes a step of a raised fault, and ends the episode once that is over. That is when more requests have stayed
// under the calm share than the fault could have let through, or very many have stayed under the tolerated one.
func (e *Episode) Recover(seen Tally, calm, tolerated, fewest float64) {
	// One step brings only a part of what is needed, so that a pause in the fault does not end it.
	const slowSteps = 4 * LastingSteps
	needed := max(fewest, UnlikelyRun(1-max(e.Share(), 2*calm)))
	slowlyNeeded := 2 * max(fewest, UnlikelyRun(1-tolerated))
	e.recovery = max(0, e.recovery+min(seen.Total-seen.Bad/calm, needed/LastingSteps))
	e.slowRecovery = max(0, e.slowRecovery+min(seen.Total-seen.Bad/tolerated, slowlyNeeded/slowSteps))
	// Good requests would lower the fault's share, and so raise the number needed. A recovery is left out of it.
	if seen.Bad > 0 || e.recovery < needed/LastingSteps {
		e.Add(seen)
	}
	if e.recovery >= needed || e.slowRecovery >= slowlyNeeded {
		*e = Episode{}
	}
}

// Streak is for measurements that are judged a batch at a time, such as speeds.
// It raises after LastingSteps bad batches in a row, and clears after as many good ones.
type Streak struct {
	// From is when the first bad batch began.
	From      time.Time
	Raised    bool
	bad, good int
}

// Note takes a batch that began at a time.
func (s *Streak) Note(bad bool, from time.Time) {
	if !bad {
		s.bad, s.good = 0, s.good+1
		s.Raised = s.Raised && s.good < LastingSteps
		return
	}
	if s.bad == 0 && !s.Raised {
		s.From = from
	}
	s.bad, s.good = s.bad+1, 0
	s.Raised = s.Raised || s.bad >= LastingSteps
}
