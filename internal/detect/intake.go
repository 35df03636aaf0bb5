package detect

import (
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// intake follows the KV that one engine receives. It keeps the history that
// transfer_stopped and transfer_partial judge by, and keeps faults out of it.
type intake struct {
	history traffic
	// pending is traffic that joins the history once it proves healthy.
	pending  traffic
	smallest smallest
	profile  profile
	usual    baseline
	// earlier is usual without its last step, in which a stop may have begun.
	earlier baseline
	// witnessed is false while all that is known to have arrived did so before
	// kvscope looked. The history may then include a fault that still lasts.
	everArrived, witnessed bool
	// arrivals are counted since the last fault or restart.
	arrivals float64
	// settling is how many requests must end before those of a fault have drained.
	settling   float64
	thresholds model.Thresholds

	stopped stoppedDetector
	partial partialDetector
}

const (
	historyHalfLifeSeconds = 6 * 3600
	// maxInheritedArrivals lets what kvscope sees soon outweigh what it did not.
	maxInheritedArrivals = 1000
	// trickleShare is how little may still arrive in a step that counts as stopped.
	trickleShare = 0.1
)

func (in *intake) observe(step traffic, thresholds model.Thresholds, p *pool) {
	if thresholds != in.thresholds || !in.everArrived {
		retuned := thresholds != in.thresholds
		in.thresholds = thresholds
		in.updateProfile(p)
		if retuned {
			in.stopped.reconsider(in)
		}
	}
	if step.restarted {
		in.arrivals, in.settling = 0, 0
	}
	if step.inherited && step.arrived > 0 {
		step.scale(min(1, maxInheritedArrivals/step.arrived))
		in.everArrived, in.pending = true, step
		in.learn(p)
		return
	}
	if step.inherited && step.otherConnector && step.loaded > 0 && step.unmovedTokens == 0 {
		return // pushed KV and offload hits cannot be told apart in hindsight
	}
	if in.profile.provesLong(&step) && (!step.cacheMayWin || step.unmovedTokens < step.computedTokens) {
		step.longSteps = 1
	}

	missed := in.profile.missed(&step, in.usual.clean())
	arriving := step.arrived > trickleShare*missed
	if in.stopped.raised {
		if in.stopped.recover(step, missed, thresholds) {
			in.afterStop(step, p)
		}
		return
	}
	if in.stopped.observe(step, arriving, in); in.stopped.raised {
		in.partial, in.pending, in.arrivals = partialDetector{}, traffic{}, 0
		return
	}
	in.arrivals += step.arrived

	if step.failed > 0 && step.failed >= trickleShare*step.started {
		in.settling = drainFactor*step.running + step.finished + 1
	}
	if in.settling > 0 && in.everArrived {
		in.settling -= step.finished
		return
	}
	in.pending.add(step)
	in.partial.observe(step, arriving, in)
	switch {
	case in.partial.raised:
		in.pending = traffic{}
	case arriving && !in.partial.open():
		in.everArrived, in.witnessed = true, true
		in.learn(p)
	}
}

// drainFactor is how many times the running requests must have ended before
// those that were running are taken to be gone.
const drainFactor = 3

func (in *intake) afterStop(step traffic, p *pool) {
	in.arrivals, in.settling = in.thresholds.MinRequests, drainFactor*step.running
	if !in.witnessed {
		// Start afresh, from the part of this step that is surely not the fault's.
		in.history, in.smallest = traffic{}, smallest{}
		in.pending = traffic{
			from: step.from, to: step.to, sized: step.sized, started: step.arrived, arrived: step.arrived,
			promptTokens: step.promptTokens - step.computedTokens, receivedTokens: step.receivedTokens,
		}
		in.everArrived, in.witnessed = true, true
		in.learn(p)
	}
}

func (in *intake) learn(p *pool) {
	// At most one half-life at a time, so that an idle weekend is not amnesia.
	in.history.scale(math.Exp2(-min(1, in.pending.seconds/historyHalfLifeSeconds)))
	if in.pending.moved > 0 {
		in.pending.arrived = in.pending.moved // or a queued request would count twice
	}
	in.history.add(in.pending)
	in.smallest.observe(&in.pending)
	in.pending, in.earlier = traffic{}, in.usual
	in.updateProfile(p)
}

func (in *intake) updateProfile(p *pool) {
	if in.everArrived && in.history.receivedTokens > 0 {
		in.profile = learnProfile(&in.history, in.smallest.tokens, in.thresholds)
		in.usual = baselineOf(&in.history, &in.profile, in.witnessed)
		return
	}
	in.profile = coldProfile(in.thresholds.ShortPromptTokens)
	if p.now.prefilled.prompts.above[tinyPrompt] >= in.thresholds.MinRequests {
		if borrowed := borrowedProfile(p.now.prefilled, in.thresholds); borrowed.computed.ceiling() < in.profile.computed.ceiling() {
			in.profile = borrowed
		}
	}
}

func (in *intake) confirmed(thresholds model.Thresholds) bool {
	return !in.stopped.raised && in.arrivals >= thresholds.MinRequests
}
