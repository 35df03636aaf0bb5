package prometheus3

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// tally gathers figures by name, from pools that run at the same time.
type tally struct {
	mu     sync.Mutex
	values map[string][]float64
}

func (t *tally) add(name string, value float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.values == nil {
		t.values = map[string][]float64{}
	}
	t.values[name] = append(t.values[name], value)
}

// The other methods are for when the pools have ended.

func (t *tally) names() []string { return slices.Sorted(maps.Keys(t.values)) }

func (t *tally) count(name string) int { return len(t.values[name]) }

func (t *tally) summary(name string) string {
	sorted := slices.Sorted(slices.Values(t.values[name]))
	if len(sorted) == 0 {
		return "none"
	}
	return fmt.Sprintf("median %.0f, worst %.0f, of %d", sorted[len(sorted)/2], sorted[len(sorted)-1], len(sorted))
}
