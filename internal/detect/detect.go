// Package detect turns snapshots into findings. It does no I/O and reads no
// clock, so a live node and its recording give the same findings.
//
// A meter turns each engine's readings into steps of traffic. Each detector has a file and
// judges those steps, and a pool's ledger their sums; the tracker turns verdicts into findings.
// docs/detectors.md explains the reasoning.
package detect

import (
	"maps"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// departedFor is how long a departed engine's history and findings are kept.
// An engine that comes back under its name within this time carries on.
const departedFor = 5 * time.Minute

// Judge holds all the state that snapshots leave behind.
type Judge struct {
	engines map[string]*engine
	pools   map[string]*pool
	tracker tracker
}

// New returns a Judge that has seen nothing.
func New() *Judge {
	return &Judge{engines: map[string]*engine{}, pools: map[string]*pool{}, tracker: tracker{active: map[findingKey]*tracked{}}}
}

// Next takes the next snapshot. It returns the active findings with what is
// known of each engine, and the findings that changed.
func (j *Judge) Next(snapshot model.Snapshot) (*model.Status, []Event) {
	before := make(map[string]presence, len(j.pools))
	for name, p := range j.pools {
		before[name], p.now = p.now, presence{}
	}

	// Each pass needs the one before it done for the whole node.
	present := make([]*engine, len(snapshot.Engines))
	for i, seen := range snapshot.Engines {
		present[i] = j.engineFor(seen)
		present[i].read(seen, snapshot.Time)
	}
	for _, e := range present {
		p := j.poolFor(e.Pool, snapshot.Time)
		p.now.node = present
		e.detect(p)
		p.enter(e)
	}
	for name, p := range j.pools {
		p.settle(before[name])
	}
	status := &model.Status{Time: snapshot.Time, Node: snapshot.Node, Engines: make([]model.Assessment, len(present))}
	for i, e := range present {
		status.Engines[i] = e.assess(j.pools[e.Pool])
	}
	linkSymptoms(present, status.Engines)

	// Only now, since an engine that is still there after a gap in the snapshots has not departed.
	maps.DeleteFunc(j.engines, func(_ string, e *engine) bool { return snapshot.Time.Sub(e.seen) > departedFor })
	maps.DeleteFunc(j.pools, func(_ string, p *pool) bool { return snapshot.Time.Sub(p.seen) > departedFor })

	events := j.tracker.update(snapshot.Time, status.Engines)
	status.Findings = j.tracker.findings()
	return status, events
}

func (j *Judge) engineFor(seen model.Engine) *engine {
	e := j.engines[seen.Name]
	// Another model at the same address is another engine, with other traffic.
	if e == nil || seen.Metrics.Up() && e.meter.model != "" && seen.Model != "" && e.meter.model != seen.Model {
		e = &engine{}
		j.engines[seen.Name] = e
	}
	return e
}

func (j *Judge) poolFor(name string, now time.Time) *pool {
	p := j.pools[name]
	if p == nil {
		p = &pool{}
		j.pools[name] = p
	}
	p.seen = now
	return p
}
