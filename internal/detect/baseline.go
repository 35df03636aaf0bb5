package detect

// maxProbeRate, per second, bounds the long prompts that are put down to monitoring.
const maxProbeRate = 0.1

// baseline is how often long prompts were computed in good health, as direct
// calls and monitoring make them.
type baseline struct {
	tally
	perSecond float64
	// oneToken is set if the engine's real traffic asks for a single token.
	oneToken bool
}

func usualMisses(in *intake) baseline {
	arrivals := in.profile.arrivals
	if arrivals == 0 {
		return baseline{}
	}
	missed := in.profile.missedAtEnd(&in.history)
	usual := baseline{oneToken: in.history.generations < arrivals/2}
	if in.witnessed {
		usual.perSecond = min(maxProbeRate, missed/max(1, in.history.seconds))
	} else {
		missed = min(missed, arrivals)
	}
	usual.tally = tally{missed, missed + arrivals}
	return usual
}

// probes is how many misses monitoring may cause in a span: it keeps its pace
// when real traffic falls away.
func (b baseline) probes(span *traffic) float64 {
	return 1.25 * b.perSecond * span.to.Sub(span.from).Seconds()
}
