package detect

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// harm is what stranded entries cost the KV cache. vLLM does not say which blocks
// are whose, so each held or running request is taken to have an equal part.
type harm struct {
	known bool
	// usage is the share of the cache in use, and pinned the part that is stranded.
	usage, pinned float64
	// fullIn is zero unless the cache will fill before entries expire.
	fullIn time.Duration
}

const (
	fullCache, mostRequests = 0.95, 0.5
	// growthSpan is how far back the growth of the held entries is measured.
	growthSpan = time.Minute
	// A page needs this share of the cache pinned; half as much if most requests
	// strand or the cache is full, and a fifth if it is about to be.
	criticalPinned = 0.5
	criticalFullIn = 5 * time.Minute
)

// growth remembers how many entries were lately held.
type growth []mark

func (g *growth) remember(at time.Time, held int) {
	*g = slices.DeleteFunc(*g, func(m mark) bool { return at.Sub(m.at) > growthSpan || m.at.After(at) })
	*g = append(*g, mark{at, float64(held)})
}

// perSecond is the lesser of the growth over all marks and over the later half, so that a plateau reads as none.
func (g growth) perSecond() float64 {
	if len(g) < 3 {
		return 0
	}
	last := g[len(g)-1]
	slope := func(from mark) float64 { return (last.count - from.count) / max(1, last.at.Sub(from.at).Seconds()) }
	return min(slope(g[0]), slope(g[(len(g)-1)/2]))
}

// harmOf weighs stranded entries; expireIn is when the first of them goes by itself.
func (e *engine) harmOf(stranded int, expireIn time.Duration) harm {
	usage, known := e.Metrics.Value.Gauges[model.CacheUsage]
	if !known || !e.Metrics.Up() {
		return harm{}
	}
	each := usage / max(1, float64(e.sendQueue.count)+e.meter.totals.running)
	h := harm{known: true, usage: usage, pinned: each * float64(stranded)}
	if rate := each * e.stranded.growth.perSecond(); rate > 0 && usage < fullCache {
		if fullIn := seconds((fullCache - usage) / rate); fullIn < expireIn {
			h.fullIn = max(time.Second, fullIn)
		}
	}
	return h
}

func (h harm) critical(requestShare float64) bool {
	return h.pinned >= criticalPinned ||
		h.pinned >= criticalPinned/2 && (requestShare >= mostRequests || h.usage >= fullCache) ||
		h.pinned >= criticalPinned/5 && h.fullIn > 0 && h.fullIn <= criticalFullIn
}

// starved is the harm that the counter can show: it does not say how many are held.
func (e *engine) starved() bool {
	expired := &e.stranded.expired
	return expired.raised && expired.share() >= mostRequests && e.cacheIsFull()
}

func (e *engine) cacheIsFull() bool {
	return e.Metrics.Up() && e.Metrics.Value.Gauges[model.CacheUsage] >= fullCache
}

func (h harm) evidence() string {
	text := fmt.Sprintf("They pin %s of the KV cache, which is %s full", about(h.pinned), wording.Percent(h.usage))
	if h.fullIn > 0 && h.fullIn < 24*time.Hour {
		text += " and at this pace runs out in " + wording.Duration(h.fullIn)
	}
	return text + "."
}
