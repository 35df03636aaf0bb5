package detect

import (
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// engine is the latest view of one engine, and its detectors' state.
type engine struct {
	model.Engine
	seen  time.Time
	meter meter
	role  model.Role
	// step is the traffic since the previous reading; nil if there is no new one.
	step *traffic

	intake   intake
	failed   failedDetector
	stranded strandedDetector
	// poolMark is where its pool's running totals stood at its last step.
	poolMark poolTotals
	markedIn *pool
}

func (e *engine) read(seen model.Engine, now time.Time) {
	e.Engine, e.seen, e.step = seen, now, nil
	if seen.Metrics.Up() {
		e.step = e.meter.read(seen, e.role)
	}
	e.role = e.inferRole()
}

func (e *engine) detect(p *pool) {
	owed, _ := e.owedKV()
	if !owed {
		e.intake = intake{}
	}
	if e.step == nil {
		return
	}
	e.step.pool = poolTotals{unwatched: 1}
	if e.markedIn == p && !e.step.inherited && p.now.prefills > 0 {
		e.step.pool = p.totals.minus(e.poolMark)
	}
	e.poolMark, e.markedIn = p.totals, p

	thresholds := e.Policy.Thresholds
	if owed && e.meter.lacksForIntake() == "" {
		e.intake.observe(*e.step, thresholds, p)
	}
	if !e.step.inherited {
		e.failed.observe(*e.step, thresholds)
	}
	if e.holdsBlocks() {
		e.stranded.observe(*e.step, e.lease(), thresholds)
	} else {
		e.stranded = strandedDetector{}
	}
}

func (e *engine) assess(p *pool) model.Assessment {
	owed, unclear := e.owedKV()
	verdicts := []model.Verdict{
		e.verdict(model.TransferFailed, e.usesNIXL(), unclear, e.lacks(model.FailedTransfers), e.failed.verdict),
		e.verdict(model.TransferStopped, owed, unclear, e.meter.lacksForIntake(), func() model.Verdict { return e.stoppedVerdict(p) }),
		e.verdict(model.TransferPartial, owed, unclear, e.meter.lacksForIntake(), func() model.Verdict { return e.partialVerdict(p) }),
		e.verdict(model.BlocksStranded, e.holdsBlocks(), unclear, e.lacks(model.ExpiredRequests), e.strandedVerdict),
	}
	return model.Assessment{
		Engine:   e.Engine,
		Role:     e.role,
		Verdicts: verdicts,
		Intake: model.Intake{
			Owed:      owed,
			Ever:      e.intake.everArrived,
			Confirmed: e.Metrics.Up() && e.meter.lacksForIntake() == "" && e.intake.confirmed(e.Policy.Thresholds),
		},
	}
}

// verdict asks a detector only if it applies to the engine and can see.
func (e *engine) verdict(kind model.Kind, applies bool, unclear, lacking string, judge func() model.Verdict) model.Verdict {
	var verdict model.Verdict
	switch {
	case !e.Metrics.Up():
		verdict.Missing = "the engine's metrics cannot be read"
	case !applies && unclear != "":
		verdict.Missing = unclear
	case !applies:
		verdict.Judgement = model.Healthy
	case lacking != "":
		verdict.Missing = lacking
	default:
		verdict = judge()
	}
	verdict.Kind = kind
	return verdict
}

// lacks names a counter that a detector needs and the page does not give.
func (e *engine) lacks(counter model.Series) string {
	if _, present := e.Metrics.Value.Counters[counter]; !present && !e.Metrics.Value.Lazy {
		return missingSeries(counter)
	}
	return e.meter.lost
}

// Leases of an engine that sets none: 30 s from vLLM 0.21, and 480 s before.
const (
	newLease = 30 * time.Second
	oldLease = 480 * time.Second
)

// lease is how long the engine holds unfetched blocks, as far as can be told.
func (e *engine) lease() time.Duration {
	// No series came with leases; this one came one release earlier.
	_, recent := e.Metrics.Value.Gauges[model.DeferredRequests]
	switch settings := e.Settings; {
	case settings != nil && settings.Lease > 0:
		return settings.Lease
	case settings != nil && settings.AbortTimeout > 0:
		return settings.AbortTimeout
	case recent:
		return newLease
	default:
		return oldLease
	}
}
