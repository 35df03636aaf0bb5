package stranded

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// harm is what stranded entries cost the KV cache. The engine does not say which blocks
// are whose, so each held or running request is taken to have an equal part.
type harm struct {
	known bool
	// usage is the share of the cache in use, and pinned the part that is stranded.
	usage, pinned float64
	// fullIn is zero unless the cache will fill before entries expire.
	fullIn time.Duration
}

const (
	// mostRequests is the share from which a pool is taken to strand what it prefills.
	mostRequests = 0.5
	// growthSpan is how far back the growth of the held entries is measured.
	growthSpan = time.Minute
	// A page needs this share of the cache pinned; half as much if most requests
	// strand or the cache is full, and a fifth if it is about to be.
	criticalPinned = 0.5
	criticalFullIn = 5 * time.Minute
)

// growth remembers how many entries were lately held.
type growth []detector.Mark

func (g *growth) remember(at time.Time, held int) {
	*g = slices.DeleteFunc(*g, func(m detector.Mark) bool { return at.Sub(m.At) > growthSpan || m.At.After(at) })
	*g = append(*g, detector.Mark{At: at, Count: float64(held)})
}

// perSecond is the lesser of the growth over all marks and over the later half, so that a plateau reads as none.
func (g growth) perSecond() float64 {
	if len(g) < 3 {
		return 0
	}
	last := g[len(g)-1]
	slope := func(from detector.Mark) float64 {
		return (last.Count - from.Count) / max(1, last.At.Sub(from.At).Seconds())
	}
	return min(slope(g[0]), slope(g[(len(g)-1)/2]))
}

// harmOf weighs stranded entries; expireIn is when the first of them goes by itself.
func (d *Detector) harmOf(e *detector.Engine, stranded int, expireIn time.Duration) harm {
	usage := e.Account.Load.CacheUsage
	if !e.Account.Load.CacheKnown || !e.Metrics.Up() {
		return harm{}
	}
	each := usage / max(1, float64(d.queue.count)+e.Account.Life.Running)
	h := harm{known: true, usage: usage, pinned: each * float64(stranded)}
	if rate := each * d.growth.perSecond(); rate > 0 && usage < model.FullCache {
		if fullIn := detector.Seconds((model.FullCache - usage) / rate); fullIn < expireIn {
			h.fullIn = max(time.Second, fullIn)
		}
	}
	return h
}

func (h harm) critical(requestShare float64) bool {
	return h.pinned >= criticalPinned ||
		h.pinned >= criticalPinned/2 && (requestShare >= mostRequests || h.usage >= model.FullCache) ||
		h.pinned >= criticalPinned/5 && h.fullIn > 0 && h.fullIn <= criticalFullIn
}

// starved is the harm that the counter can show: it does not say how many are held.
func (d *Detector) starved(e *detector.Engine) bool {
	return d.expired.Raised && d.expired.Share() >= mostRequests && e.CacheIsFull()
}

func (h harm) evidence() string {
	text := fmt.Sprintf("They pin %s of the KV cache, which is %s full", wording.About(h.pinned), wording.Percent(h.usage))
	if h.fullIn > 0 && h.fullIn < 24*time.Hour {
		text += " and at this pace runs out in " + wording.Duration(h.fullIn)
	}
	return text + "."
}
