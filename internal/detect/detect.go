// Package detect turns snapshots into findings. It does no I/O and reads no
// clock, so a live node and its recording give the same findings.
//
// An engine's adapter settles its readings into an account. Each package below this one asks one
// question of that account, and the tracker turns their verdicts into findings.
package detect

import (
	"maps"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

// Judge holds all the state that snapshots leave behind.
type Judge struct {
	engines map[string]*followed
	pools   map[string]*detector.Pool
	tracker tracker
}

// followed is an engine with its meter and its detectors.
type followed struct {
	detector.Engine
	adapter *engine.Adapter
	meter   detector.Meter
	// model is the one that it last served.
	model string
}

// New returns a Judge that has seen nothing.
func New() *Judge {
	return &Judge{engines: map[string]*followed{}, pools: map[string]*detector.Pool{}, tracker: tracker{active: map[findingKey]*tracked{}}}
}

// Next takes the next snapshot. It returns the active findings with what is
// known of each engine, and the findings that changed.
func (j *Judge) Next(snapshot model.Snapshot) (*model.Status, []Event) {
	now, node := snapshot.Time, make([]*detector.Engine, len(snapshot.Engines))
	for i, seen := range snapshot.Engines {
		e := j.follow(seen)
		e.Engine.Engine, e.Account, e.Now, e.Shared = seen, e.meter.Read(seen), now, j.pool(seen.Pool, now)
		e.NodeExtra, e.InSight, node[i] = snapshot.Extra, node, &e.Engine
	}
	inStep(node, detector.Detector.Observe)
	for _, pool := range j.pools {
		pool.EndRound(now)
	}
	inStep(node, func(d detector.Detector, e *detector.Engine) { e.Verdicts.Ask(d, e) })

	status := &model.Status{Time: now, Node: snapshot.Node, Engines: make([]model.Assessment, len(node))}
	for i, e := range node {
		e.Report.Circumstances = j.engines[e.Name].adapter.Log.Shows | e.Account.Transport.Circumstances | e.Report.Log.Facts.Circumstances
		for _, fault := range e.Verdicts.Faults() {
			fault.Circumstances |= e.Report.Circumstances
		}
		status.Engines[i] = assess(e)
	}
	// Only now, since an engine that is still there after a gap in the snapshots has not left.
	maps.DeleteFunc(j.engines, func(_ string, e *followed) bool { return now.Sub(e.Now) > detector.GoneAfter })
	maps.DeleteFunc(j.pools, func(_ string, p *detector.Pool) bool { return now.Sub(p.Seen) > detector.GoneAfter })

	events := j.tracker.update(now, status.Engines)
	status.Findings = j.tracker.findings()
	return status, events
}

// inStep runs each detector on all engines before the next, so that one can see what those before it made of the other engines.
func inStep(node []*detector.Engine, run func(detector.Detector, *detector.Engine)) {
	if len(node) == 0 {
		return
	}
	for i := range node[0].Detectors {
		for _, e := range node {
			run(e.Detectors[i], e)
		}
	}
}

func assess(e *detector.Engine) model.Assessment {
	a := e.Report
	a.Engine, a.Role, a.Restarted, a.Compat, a.Verdicts = e.Engine, e.Account.Role, e.Restarted(), e.Account.Compat, e.Verdicts.Close()
	a.Intake.Confirmed = a.Intake.Confirmed && a.Verdict(model.TransferStopped).Judgement == model.Healthy
	return a
}

// follow begins anew where another model, or another kind of engine, has taken over a name.
func (j *Judge) follow(seen model.Engine) *followed {
	e, adapter := j.engines[seen.Name], engines.Of(seen.Settings)
	if seen.Metrics.Up() {
		adapter = engines.ByName(seen.Metrics.Value.Adapter)
	}
	otherModel := e != nil && seen.Metrics.Up() && e.model != "" && seen.Model != "" && e.model != seen.Model
	if e == nil || otherModel || e.adapter != adapter && seen.Metrics.Up() {
		e = &followed{Engine: detector.Engine{Detectors: detectors(adapter)}, adapter: adapter, meter: adapter.NewMeter()}
		j.engines[seen.Name] = e
	}
	if seen.Metrics.Up() {
		e.model = seen.Model
	}
	return e
}

func (j *Judge) pool(name string, now time.Time) *detector.Pool {
	if j.pools[name] == nil {
		j.pools[name] = &detector.Pool{}
	}
	j.pools[name].Seen = now
	return j.pools[name]
}
