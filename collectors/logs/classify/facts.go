package classify

import (
	"cmp"
	"slices"

	"github.com/kvscope/kvscope/internal/engine/vllm"
	"github.com/kvscope/kvscope/internal/model"
)

// learn notes what an engine says of itself, and reports whether a replay needs the line.
func (c *Classifier) learn(l line, m *match) bool {
	facts := &c.batch.Facts
	if m.shows != 0 && facts.Circumstances.Has(m.shows) {
		return false
	}
	facts.Circumstances |= m.shows
	if m.shows == model.LacksFabricMemory {
		c.noFabricMemory = tidy(l.shown)
	}
	facts.CompatHash = cmp.Or(model.CleanLabel(m.group("hash")), facts.CompatHash)
	facts.Layout = cmp.Or(model.CleanLabel(m.group("layout")), facts.Layout)
	if id := m.group("engine"); id != "" {
		c.learnEngineID(model.CleanLabel(id))
		c.onlyCaches.put(l.source.origin, false)
	}
	if connector := m.group("connector"); connector != "" {
		only, known := c.onlyCaches.get(l.source.origin)
		c.onlyCaches.put(l.source.origin, vllm.IsCache(connector) && (only || !known))
		c.reading.recognised("the connector " + model.CleanLabel(connector))
	}
	return true
}

func (c *Classifier) learnEngineID(id string) {
	const most = 64
	facts := &c.batch.Facts
	switch {
	case slices.Contains(facts.EngineIDs, id):
	case len(facts.EngineIDs) == most:
		facts.EngineIDs = append(slices.Delete(facts.EngineIDs, 0, 1), id)
		c.batch.Skipped.Evicted++
	default:
		facts.EngineIDs = append(facts.EngineIDs, id)
	}
}
