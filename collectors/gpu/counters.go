package gpu

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// counters are one GPU's, each fed by one source at a time. The sources count from different
// origins, so only what rises within one source is added, and a change of source adds nothing.
type counters struct {
	totals gpulib.Totals[string, string]
	xids   map[int]uint64
	// xidsSeen are each source's counts at its last reading.
	xidsSeen map[string]map[int]uint64
}

func newCounters() *counters {
	return &counters{totals: gpulib.Totals[string, string]{}, xids: map[int]uint64{}, xidsSeen: map[string]map[int]uint64{}}
}

// count feeds a counter from the first view that has it.
func (c *counters) count(name string, v views, pick func(model.GPU) *uint64) *uint64 {
	for _, gpu := range v {
		if n := pick(gpu); n != nil {
			return c.totals.Add(name, map[string]uint64{gpu.Source: *n})
		}
	}
	return nil
}

// traffic gives a rate only where there is no counter.
func (c *counters) traffic(name string, v views, pick func(model.GPU) model.Traffic) model.Traffic {
	t := model.Traffic{
		TransmitBytes: c.count(name+" transmit", v, func(gpu model.GPU) *uint64 { return pick(gpu).TransmitBytes }),
		ReceiveBytes:  c.count(name+" receive", v, func(gpu model.GPU) *uint64 { return pick(gpu).ReceiveBytes }),
	}
	// DCGM's rates cover the whole interval, and NVML's 20 ms of it.
	for _, gpu := range slices.Backward(v) {
		if t.TransmitBytes == nil {
			t.TransmitRate = cmp.Or(t.TransmitRate, pick(gpu).TransmitRate)
		}
		if t.ReceiveBytes == nil {
			t.ReceiveRate = cmp.Or(t.ReceiveRate, pick(gpu).ReceiveRate)
		}
	}
	t.CombinedRate = pick(v[0]).CombinedRate
	return t
}

func (c *counters) errors(v views) (counts map[model.NVLinkError]uint64) {
	for _, gpu := range v {
		for kind, n := range gpu.NVLinkErrors {
			if _, counted := counts[kind]; !counted {
				counts = gpulib.WithError(counts, kind, c.totals.Add(string(kind), map[string]uint64{gpu.Source: n}))
			}
		}
	}
	return counts
}

// countXIDs counts what the first source that listens has newly heard. All hear the same errors.
func (c *counters) countXIDs(v views) map[int]uint64 {
	heard := false
	for _, gpu := range v {
		if gpu.XIDs == nil {
			continue
		}
		for code, n := range gpu.XIDs {
			if before := c.xidsSeen[gpu.Source][code]; !heard && n > before {
				c.xids[code] += n - before
			}
		}
		heard, c.xidsSeen[gpu.Source] = true, gpu.XIDs
	}
	if !heard {
		return nil
	}
	return maps.Clone(c.xids)
}
