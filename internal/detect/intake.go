package detect

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// intake follows the KV that one decode receives. It keeps decode's side of the ledger, and what decode alone can suspect.
type intake struct {
	receipts model.Receipts
	// recent gives the profile. Only steps in which KV arrived age it, so that it outlasts a stop.
	recent  traffic
	profile profile
	// dry is the traffic since a hand-over last came.
	dry traffic
	// healthy is traffic that kvscope saw to be free of faults. pending joins it when KV next arrives.
	healthy, pending traffic
	// excused is how many computed prompts failures, a stop or short prompts account for, and have yet to end.
	excused float64
	// uncounted is how many computed prompts have lately been taken for short.
	uncounted float64

	// witnessed is false while all that is known to have arrived did so before kvscope looked.
	everArrived, witnessed bool
	// arrivals are counted since the last fault or restart, and everArrivals over all that is known of the engine.
	arrivals, everArrivals float64
	thresholds             model.Thresholds

	stopped suspectedStop
	partial suspectedLoss
}

const (
	// profileRequests is how many requests the profile rests on.
	profileRequests        = 500
	historyHalfLifeSeconds = 6 * 3600
)

// observe takes a step, and returns what it adds to the ledger. parents is the share of its requests that are no siblings.
func (in *intake) observe(step traffic, parents float64, thresholds model.Thresholds) ledgerCounts {
	if thresholds != in.thresholds {
		in.thresholds, in.stopped = thresholds, suspectedStop{}
	}
	if step.restarted {
		in.arrivals = 0
	}
	if step.arrived > 0 {
		in.everArrived, in.witnessed = true, in.witnessed || !step.inherited
		in.everArrivals += step.arrived
		in.recent.remember(step, profileRequests)
	}
	in.profile = profileOf(&in.recent, thresholds)
	in.suspect(step)
	if step.inherited {
		in.receipts.DrySince = step.to
		return ledgerCounts{}
	}
	counts := ledgerCounts{received: parents * (step.arrived + step.preempted), failed: parents * step.failed, long: parents * in.countLong(&step)}
	in.enter(step, counts)
	return counts
}

// countLong keeps the profile's estimate within the number of prompts that were computed. A large
// prompt may stand for small ones of the steps before it.
func (in *intake) countLong(step *traffic) float64 {
	if in.profile.tokens == 0 || !step.sized {
		return in.profile.recomputed(step)
	}
	in.uncounted = min(in.uncounted, mostPerPrompt) + step.computed.above[tinyPrompt]
	long := min(in.profile.recomputed(step), in.uncounted)
	in.uncounted -= long
	return long
}

func (in *intake) enter(step traffic, counts ledgerCounts) {
	r := &in.receipts
	r.Received, r.Failed, r.Long = r.Received+counts.received, r.Failed+counts.failed, r.Long+counts.long
	r.ReceivedTokens, r.ComputedTokens = r.ReceivedTokens+step.receivedTokens, r.ComputedTokens+step.computedTokens
	in.dry.add(step)
	r.DryLong = max(in.profile.recomputed(&in.dry), in.profile.longOnAverage(&in.dry))
	// Cache hits stand in for arrivals only while decode computes few long prompts beside them.
	r.Dry = step.arrived+step.failed == 0 && in.dry.preempted <= r.DryLong && !step.restarted && !r.DrySince.IsZero()
	if !r.Dry {
		r.DrySince, r.DryLong, in.dry = step.to, 0, traffic{}
	}
	r.DryPrompts = max(0, in.dry.started-in.dry.healthChecks())
}

func (in *intake) suspect(step traffic) {
	// A transfer that fails still shows that the router does its part.
	if step.arrived+step.failed == 0 {
		in.stopped.observe(step, in)
	} else {
		// A stop out of good health leaves no partial loss behind. Stops that follow each other are one.
		if in.stopped.raised && in.stopped.afterHealth {
			in.partial, in.excused = suspectedLoss{}, step.running+step.finished
		}
		in.stopped = suspectedStop{}
	}
	if step.inherited {
		return
	}
	in.arrivals += step.arrived

	const excuseKept = 0.95 // a step, since the excused prompts may have been short ones
	excused := excuseKept*in.excused + step.failed
	long := in.profile.longBesideArrivals(&step, &in.healthy) - excused
	in.excused, long = max(0, -long), max(0, long)
	in.partial.observe(step, tally{long, long + step.arrived}, in)
	if step.failed == 0 && in.arrivals > step.running { // or some that end are left over from a fault
		in.pending.add(step)
	}

	switch {
	case in.stopped.raised:
		in.pending, in.arrivals = traffic{}, 0
	case in.partial.raised:
		in.pending = traffic{}
	case step.arrived > 0 && !in.partial.open():
		// At most one half-life at a time, so that an idle weekend is not amnesia.
		in.healthy.scale(math.Exp2(-min(1, in.pending.seconds/historyHalfLifeSeconds)))
		in.healthy.add(in.pending)
		in.pending = traffic{}
	}
}

// usualLong counts the long prompts that were computed in good health, as direct calls are, among those and the arrivals.
func (in *intake) usualLong() tally {
	long := max(0, in.profile.longBesideArrivals(&in.healthy, &in.healthy))
	return tally{long, long + in.healthy.arrived}
}
