package detect

const (
	cleanShare = 0.02
	// maxProbeRate, per second, bounds the long prompts that are put down to monitoring.
	maxProbeRate = 0.1
)

// baseline is how often long prompts were computed in good health, as direct
// calls and monitoring make them.
type baseline struct {
	tally
	perSecond float64
	// cachedShare of the long prompts were served by a cache, with no transfer.
	cachedShare float64
	// oneToken is set if the engine's real traffic asks for a single token.
	oneToken bool
}

func baselineOf(history *traffic, p *profile, witnessed bool) baseline {
	arrivals := p.arrivals
	if arrivals == 0 {
		return baseline{}
	}
	missed := p.missedAtEnd(history)
	if !history.sized {
		missed, _ = p.owedAtEnd(history)
	}
	cached := p.longButCached(history)
	usual := baseline{oneToken: history.generations < arrivals/2, cachedShare: cached / (cached + arrivals)}
	switch {
	case !witnessed:
		// A fault that began before kvscope did must not pass for the engine's normal.
		missed = min(missed, arrivals)
	case history.sized:
		usual.perSecond = min(maxProbeRate, missed/max(1, history.seconds))
	}
	usual.tally = tally{missed, missed + arrivals}
	return usual
}

// clean reports whether every long prompt, or as good as every one, used to arrive.
func (b baseline) clean() bool { return b.total > 0 && b.share() < cleanShare }

// probes is how many misses monitoring may cause in a span: it keeps its pace
// when real traffic falls away.
func (b baseline) probes(span *traffic) float64 {
	return 1.25 * b.perSecond * span.to.Sub(span.from).Seconds()
}
