package handover

import (
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
)

// decodeSide follows the KV that one decode receives. It keeps decode's side of the ledger, and what decode alone can suspect.
type decodeSide struct {
	receipts model.Receipts
	// recent gives the profile. Only steps in which KV arrived age it, so that it outlasts a stop.
	recent  model.Work
	profile profile
	// dry is the traffic since a hand-over last came.
	dry model.Work
	// healthy is traffic that kvscope saw to be free of faults. pending joins it when KV next arrives.
	healthy, pending model.Work
	// excused is how many computed prompts failures, a stop or short prompts account for, and have yet to end.
	excused float64
	// unsettled is how many must arrive after a fault before the traffic is healthy again.
	unsettled float64
	// uncounted is how many computed prompts have lately been taken for short.
	uncounted float64

	// witnessed is false while all that is known to have arrived did so before kvscope came.
	everArrived, witnessed bool
	// arrivals are counted since the last fault or restart, and everArrivals over all that is known of the engine.
	arrivals, everArrivals float64
	// prompts counts all that it has served, and promptsAtArrival those up to the latest arrival.
	prompts, promptsAtArrival float64
	thresholds                model.Thresholds

	stopped suspectedStop
	partial suspectedLoss
	// inLoneStop is set from a stop that came in good health until KV arrives, even if its suspicion lapses meanwhile.
	inLoneStop bool
	// mending is how many must arrive after a stop before the next counts as a lone one.
	mending float64
}

// profileRequests is how many requests the profile rests on.
const profileRequests = 500

// observe takes a step, and returns what it adds to the ledger. parents is the share of its requests that are no siblings.
func (side *decodeSide) observe(step model.Work, parents float64, thresholds model.Thresholds) counts {
	if thresholds != side.thresholds {
		side.thresholds, side.stopped = thresholds, suspectedStop{}
	}
	if step.Restarted {
		side.arrivals = 0
	}
	side.prompts += max(step.Arrived, step.Started-step.HealthChecks())
	if step.Arrived > 0 {
		side.promptsAtArrival = side.prompts
		side.everArrived, side.witnessed = true, side.witnessed || !step.Unwatched
		side.everArrivals += step.Arrived
		side.recent.Remember(step, profileRequests)
	}
	side.profile = profileOf(&side.recent, thresholds)
	side.suspect(step)
	if step.Unwatched {
		side.receipts.DrySince = step.To
		return counts{}
	}
	added := counts{received: parents * (step.Arrived + step.CacheServed), failed: parents * step.Failed, long: parents * side.countLong(&step)}
	side.enter(step, added)
	return added
}

// countLong keeps the profile's estimate within the number of prompts that were computed. A large
// prompt may stand for small ones of the steps before it.
func (side *decodeSide) countLong(step *model.Work) float64 {
	if side.profile.tokens == 0 || !step.Sized {
		return side.profile.recomputed(step)
	}
	side.uncounted = min(side.uncounted, mostPerPrompt) + step.Computed[model.TinyPrompt]
	long := min(side.profile.recomputed(step), side.uncounted)
	side.uncounted -= long
	return long
}

func (side *decodeSide) enter(step model.Work, added counts) {
	r := &side.receipts
	r.Received, r.Failed, r.Long = r.Received+added.received, r.Failed+added.failed, r.Long+added.long
	r.ReceivedTokens, r.ComputedTokens = r.ReceivedTokens+step.ReceivedTokens, r.ComputedTokens+step.ComputedTokens
	side.dry.Add(step)
	r.DryLong = max(side.profile.recomputed(&side.dry), side.profile.longOnAverage(&side.dry))
	// Cache hits stand in for arrivals only while decode computes few long prompts beside them.
	r.Dry = step.Arrived+step.Failed == 0 && side.dry.CacheServed <= r.DryLong && !step.Restarted && !r.DrySince.IsZero()
	if !r.Dry {
		r.DrySince, r.DryLong, side.dry = step.To, 0, model.Work{}
	}
	r.DryPrompts = max(0, side.dry.Started-side.dry.HealthChecks())
}

// followStop keeps the prompts of a stop from lingering as a partial loss once KV is back. Only
// stops that follow each other closely, or come amid a partial loss, count towards one.
func (side *decodeSide) followStop(step model.Work) {
	// A transfer that fails still shows that the router does its part.
	if step.Arrived+step.Failed == 0 {
		side.stopped.observe(step, side)
	} else {
		side.stopped = suspectedStop{}
	}
	if side.stopped.raised {
		side.inLoneStop = side.inLoneStop || side.mending <= 0 && !side.partial.Raised
		side.mending = side.thresholds.MinRequests
	}
	if side.inLoneStop {
		side.partial, side.excused = suspectedLoss{}, step.Running+step.Finished
	}
	side.inLoneStop, side.mending = side.inLoneStop && step.Arrived == 0, side.mending-step.Arrived
}

func (side *decodeSide) suspect(step model.Work) {
	side.followStop(step)
	if step.Unwatched {
		return
	}
	side.arrivals += step.Arrived

	const excuseKept = 0.95 // a step, since the excused prompts may have been short ones
	excused := excuseKept*side.excused + step.Failed
	long := side.profile.longBesideArrivals(&step, &side.healthy) - excused
	side.excused, long = max(0, -long), max(0, long)
	side.partial.observe(step, share.Of(long, long+step.Arrived), side)
	side.unsettled -= step.Arrived
	if side.stopped.raised || step.Failed > 0 {
		side.unsettled = minBaseline + step.Running
	}
	if side.unsettled <= 0 {
		side.pending.Add(step)
	}

	switch {
	case side.stopped.raised:
		side.pending, side.arrivals = model.Work{}, 0
	case side.partial.Raised:
		side.pending = model.Work{}
	case step.Arrived > 0 && !side.partial.Open():
		side.healthy.Scale(detector.Fade(side.pending.Seconds))
		side.healthy.Add(side.pending)
		side.pending = model.Work{}
	}
}

// missesArrivals reports whether a span without KV had traffic that should have brought several arrivals.
//
// It must have had enough prompts, at the share that ever has had KV. And they must be as large as before: if the largest
// fifth of the prompts used to be over 500 tokens, and a fifth used to arrive, then many must still be over 500.
func (side *decodeSide) missesArrivals(dry *model.Work) bool {
	// The edge is the highest with most of an arrival's worth of prompts above it. A part of the expected ones must still be there.
	const most, part = 0.8, 0.25
	expected := (side.prompts - side.promptsAtArrival) * side.everArrivals / max(1, side.promptsAtArrival)
	edge, ended := model.SingleToken, min(1, side.recent.Finished/max(1, side.recent.Started))
	for edge < model.TopEdge && side.recent.Prompts[edge+1] > most*ended*side.recent.Arrived {
		edge++
	}
	return expected >= side.thresholds.MinRequests/2 && dry.Prompts[edge] >= part*expected
}

// usualLong counts the long prompts that were computed in good health, as direct calls are, among those and the arrivals.
func (side *decodeSide) usualLong() share.Tally {
	long := max(0, side.profile.longBesideArrivals(&side.healthy, &side.healthy))
	return share.Of(long, long+side.healthy.Arrived)
}
