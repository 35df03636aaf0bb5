package detect

import (
	"math"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// This file holds the arithmetic by which transfers of unlike sizes are compared.

// timing is a number of successful transfers, with their sizes and times added up.
type timing struct {
	transfers, bytes, seconds float64
}

func (t *timing) addScaled(other timing, factor float64) {
	t.transfers += factor * other.transfers
	t.bytes += factor * other.bytes
	t.seconds += factor * other.seconds
}

func (t timing) meanBytes() float64   { return t.bytes / t.transfers }
func (t timing) meanSeconds() float64 { return t.seconds / t.transfers }

// bySize is timings split by model.SizeClassOf.
type bySize [model.SizeClasses]timing

func sizesOfFlow(flow model.Flow) (sizes bySize) {
	for i, class := range flow.BySize {
		sizes[i] = timing{float64(class.Transfers), float64(class.Bytes), class.Time.Seconds()}
	}
	return sizes
}

func (s *bySize) addScaled(other bySize, factor float64) {
	for i := range s {
		s[i].addScaled(other[i], factor)
	}
}

func (s *bySize) total() (all timing) {
	for _, class := range s {
		all.addScaled(class, 1)
	}
	return all
}

// allowed returns the most time that the transfers could take on a path as good
// as that of s. A transfer takes a fixed time plus one for each byte, so a smaller
// one never takes longer, and a larger one at most in proportion.
func (s *bySize) allowed(transfers bySize, fewest float64) (seconds float64, known bool) {
	references := slices.Concat(s[:], []timing{s.total()})
	for _, class := range transfers {
		if class.transfers <= 0 {
			continue
		}
		each := math.Inf(1)
		for _, reference := range references {
			if reference.transfers >= fewest && reference.bytes > 0 {
				each = min(each, reference.meanSeconds()*max(1, class.meanBytes()/reference.meanBytes()))
			}
		}
		seconds += each * class.transfers
	}
	return seconds, !math.IsInf(seconds, 1)
}

// stepClock follows how long the engine's steps take. vLLM looks at its transfers
// once a step, so their times include up to one step of waiting.
type stepClock struct {
	// The gap between tokens is one step. A prefill has no gaps, but takes at least a step for a request.
	gaps, prefills model.Histogram
}

func stepClockOf(m model.Metrics) stepClock {
	return stepClock{m.Histograms[model.TokenGapSeconds], m.Histograms[model.PrefillSeconds]}
}

// meanSince is zero if it is not known.
func (c stepClock) meanSince(before stepClock) float64 {
	mean := func(now, then model.Histogram) float64 {
		if now.Count < then.Count {
			then = model.Histogram{} // it has restarted
		}
		return max(0, now.Sum-then.Sum) / max(1, now.Count-then.Count)
	}
	return max(mean(c.gaps, before.gaps), mean(c.prefills, before.prefills))
}

// heat is a run of transfers that is judged as one, once it has enough of them.
type heat struct {
	bySize
	from  time.Time
	steps stepClock
}

// isSlow judges a heat against the time that it was allowed. The least excess is for each transfer.
func (h *heat) isSlow(e *engine, allowed float64, ranks float64, leastExcess time.Duration) bool {
	all := h.total()
	// Transfers that overlap share the link, and each takes longer on a link that is as fast as ever.
	took := min(all.seconds, ranks*e.seen.Sub(h.from).Seconds())
	waited := all.transfers * 2 * stepClockOf(e.Metrics.Value).meanSince(h.steps)
	return took > e.Policy.Thresholds.SlowFactor*allowed && all.seconds-waited > allowed+all.transfers*leastExcess.Seconds()
}

// streak raises after some bad heats in a row, and clears after as many good ones.
type streak struct {
	bad, good int
	from      time.Time
	raised    bool
}

const streakLength = 3

func (s *streak) note(bad bool, from time.Time) {
	switch {
	case bad:
		if s.bad == 0 && !s.raised {
			s.from = from
		}
		s.bad, s.good = s.bad+1, 0
		s.raised = s.raised || s.bad >= streakLength
	default:
		s.bad, s.good = 0, s.good+1
		s.raised = s.raised && s.good < streakLength
	}
}
