package detect

import (
	"cmp"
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

	// counts are what the step adds to its pool's ledger, and computedLongAt is when it last added a long prompt.
	counts         ledgerCounts
	computedLongAt time.Time

	intake   intake
	outflow  outflow
	frozen   frozenDetector
	failed   failedDetector
	stranded strandedDetector
	unissued unissuedDetector
	// sendQueue follows the requests that its workers hold for decode.
	sendQueue sendQueue
	// unread runs while their memory cannot be read.
	unread  stopwatch
	journal journal
	channel sideChannel
	flows   flows
	hang    hangDetector
	speed   speedDetector
	layout  layoutDetector
	links   linkWatch
	route   routeDetector
	tcp     tcpMeter
	// compat is what must fit its peers, and misfits are the ways in which it last did not.
	compat  model.Compat
	misfits []model.Verdict
	company company
}

func (e *engine) read(seen model.Engine, now time.Time) {
	e.Engine, e.seen, e.step, e.counts = seen, now, nil, ledgerCounts{}
	e.journal.read(seen.Log, seen.PID, now)
	if seen.Metrics.Up() {
		e.step = e.meter.read(seen, e.role)
	}
	e.flows.read(&e.Engine, now)
	e.tcp.read(seen.Network)
	e.role = e.inferRole()
	e.compat = seen.Compat()
	e.compat.Layout = cmp.Or(e.compat.Layout, e.journal.totals.Facts.Layout)
}

func (e *engine) detect(p *pool) {
	owed, _ := e.owedKV()
	if !owed {
		e.intake = intake{}
	}
	if !e.holdsBlocks() {
		e.stranded, e.unissued = strandedDetector{}, unissuedDetector{}
	}
	if e.step != nil {
		e.detectInStep(owed)
	}
	if e.judgeJournal(); e.explainsFailures() {
		e.failed = failedDetector{}
	}
	e.watchSideChannel(p)
	e.detectHang()
	e.detectSlowness()
	e.detectInflation()
	e.watchLinks()
	e.detectRoute(p)
	if lost := e.unread.reaches(departedFor, !e.State.Up(), e.seen); e.State.Up() {
		e.detectInState()
	} else if lost && e.Metrics.Up() {
		// What cannot be seen to end must not stay for ever, while the metrics can take over.
		e.stranded.forgetEntries()
		e.unissued = unissuedDetector{prefilled: e.unissued.prefilled}
	}
	if e.offersKV() {
		e.countHeld()
	}
}

func (e *engine) detectInState() {
	held, thresholds := e.terms(), e.Policy.Thresholds
	if !e.sendQueue.read(e.State, held) || !e.holdsBlocks() {
		return
	}
	e.stranded.observeEntries(&e.sendQueue, held, thresholds)
	e.stranded.nameCause(&e.sendQueue, e.State.Value)
	e.observeOrphans()
}

func (e *engine) detectInStep(owed bool) {
	thresholds := e.Policy.Thresholds
	e.journal.observe(*e.step, e.Metrics.Value)
	if e.lacks(model.ExpiredRequests) != "" {
		e.step.expired = e.journal.expired
	}
	e.journal.expired = 0

	switch {
	case e.meter.lacksForLedger() != "":
	case owed:
		e.counts = e.intake.observe(*e.step, e.meter.parents(), thresholds)
		if e.counts.long > 0 || e.intake.receipts.DryLong > 0 {
			e.computedLongAt = e.seen
		}
	case e.offersKV():
		e.counts = e.outflow.observe(*e.step, e.meter.parents(), e.terms().lease)
	}
	e.detectFrozen()
	if !e.step.inherited {
		e.failed.observe(*e.step, thresholds)
	}
	if e.holdsBlocks() {
		e.stranded.observeStep(*e.step, e.terms(), thresholds)
		e.unissued.prefilled += e.step.prompts.above[tinyPrompt]
	}
	if e.step.finished > 0 && !e.step.inherited {
		e.sendQueue.stepped(e.step.from)
	}
}

func (e *engine) assess(p *pool) model.Assessment {
	owed, unclear := e.owedKV()
	ofIntake := func(kind model.Kind) model.Verdict {
		return e.verdict(kind, owed, unclear, e.meter.lacksForLedger(), func() model.Verdict { return e.intakeVerdict(kind, p) })
	}
	stopped, receipts := e.blamingConnector(e.withOrphans(ofIntake(model.TransferStopped))), e.receipts()
	var holdings []model.Holding
	if e.State.Up() {
		holdings = e.sendQueue.holdings
	}
	verdicts := []model.Verdict{
		e.citingLinks(e.withLog(e.failedVerdict(unclear))),
		e.withLog(stopped),
		e.withLog(e.blamingConnector(ofIntake(model.TransferPartial))),
		e.withSiblings(e.withStrandedLoss(e.withLog(e.strandedVerdict(unclear)), p)),
		e.citingLinks(e.degradedVerdict()),
		e.citingLinks(e.handshakeVerdict(p)),
		e.linkVerdict(),
		e.misconfiguredVerdict(p),
		e.frozenVerdict(),
	}
	return model.Assessment{
		Engine:      e.Engine,
		Role:        e.role,
		Restarted:   e.step != nil && e.step.restarted,
		Verdicts:    verdicts,
		Offers:      e.offers(),
		Receipts:    receipts,
		Holdings:    holdings,
		Log:         e.journal.totals.LogTotals,
		Route:       e.route.shown,
		TCP:         e.tcp.total,
		Flows:       e.flows.exported,
		Departed:    e.flows.departed,
		Compat:      e.compat,
		SideChannel: e.channel.seen,
		Intake: model.Intake{
			Owed:      owed,
			Ever:      e.intake.everArrived,
			Confirmed: receipts != nil && stopped.Judgement == model.Healthy && e.intake.arrivals >= e.Policy.Thresholds.MinRequests,
			Witnessed: e.intake.witnessed,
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
