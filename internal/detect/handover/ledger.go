package handover

import (
	"math"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
)

// ledger sets what a pool's prefills offered against what its decodes received, over the engines that
// this kvscope sees. alerts/verdict.go applies the same tests to the sums over all nodes.
//
// Cancellations, and decodes out of sight, also leave offers unanswered. So a loss is proved only with
// a second sign: decode computes long prompts, or prefill keeps the blocks.
type ledger struct {
	// rounds cover the longest window, and only the time since both sides came into sight.
	rounds []ledgerRound
	// run is what has happened since a hand-over last arrived, and standing how many readings it has looked like a stop.
	run      counts
	standing int
	// usual is the share that is lost without a second sign, and cancelled the share that expires.
	usual, cancelled share.Tally

	loss provedLoss
}

// counts are requests. waiting and held are how far those have grown.
type counts struct {
	offered, received, failed, waiting float64
	long, expired, held                float64
}

type ledgerRound struct {
	at time.Time
	counts
}

// provedLoss is zero while there is none.
type provedLoss struct {
	kind     model.Kind
	severity model.Severity
	cause    model.Cause
	// counts run from the time from, for as long as the loss went on. since are those after that.
	from          time.Time
	provedAt      time.Time
	counts, since counts
}

// extend takes a round into the counts only once it shows the loss going on, so that a recovery does not dilute the evidence.
func (p *provedLoss) extend(round counts) {
	p.since.add(round)
	if p.since.of(p.since.lost()).Share() > p.counts.of(p.counts.lost()).Share()/2 {
		p.counts.add(p.since)
		p.since = counts{}
	}
}

func (c *counts) add(next counts) {
	*c = counts{
		c.offered + next.offered, c.received + next.received, c.failed + next.failed, c.waiting + next.waiting,
		c.long + next.long, c.expired + next.expired, c.held + next.held,
	}
}

// A queue that shrinks explains nothing: its requests may never have been hand-overs.
func (c counts) lost() float64 { return max(0, c.offered-c.received-c.failed-max(0, c.waiting)) }

func (c counts) unfetched() float64 { return c.expired + max(0, c.held) }

// recomputed leaves out the long prompts that failed transfers account for: decode may compute those too.
func (c counts) recomputed() bool { return model.LostPerLong*max(0, c.long-c.failed) >= c.lost() }

// of sets some of the lost hand-overs against all. Without the failed ones, a few cancellations beside them would be a total loss.
func (c counts) of(lost float64) share.Tally {
	return share.Of(min(lost, c.lost()), c.lost()+c.received+c.failed+max(0, c.waiting))
}

// usualHalfLife is about as long as the rules look back.
const usualHalfLife = 30 * time.Minute

// observe takes a round in which both sides were read.
func (l *ledger) observe(now time.Time, sum counts, p *pool) {
	before := now
	if len(l.rounds) > 0 {
		before = l.rounds[len(l.rounds)-1].at
	}
	l.rounds = append(l.rounds, ledgerRound{now, sum})
	l.learnUsual(before, now)
	l.rounds = l.rounds[l.firstWithin(now, model.LedgerWindows[1]):]
	l.followRun(sum, p)

	l.loss.extend(sum)
	if l.loss.kind != "" && l.mended(p.thresholds) {
		l.loss, l.rounds = provedLoss{}, nil
		return
	}
	if fresh := l.prove(now, p); fresh.outranks(l.loss) {
		fresh.cause, fresh.provedAt = l.loss.cause, now
		l.loss = fresh
	}
	if l.loss.kind != "" {
		l.nameCause(now, p)
	}
}

// interrupt forgets the counts when some of an engine's will never be read. A proved loss stands.
func (l *ledger) interrupt() { l.rounds, l.run, l.standing = nil, counts{}, 0 }

func (l *ledger) firstWithin(now time.Time, window time.Duration) int {
	first, _ := slices.BinarySearchFunc(l.rounds, now.Add(-window), func(r ledgerRound, at time.Time) int { return r.at.Compare(at) })
	return min(first, max(0, len(l.rounds)-1))
}

func (l *ledger) within(now time.Time, window time.Duration) (sum counts, from time.Time) {
	rounds := l.rounds[l.firstWithin(now, window):]
	for _, round := range slices.Backward(rounds) {
		sum.add(round.counts)
		from = round.at
	}
	return sum, from
}

// learnUsual takes in the rounds that leave the short window, by when their second sign has had time to show.
func (l *ledger) learnUsual(before, now time.Time) {
	window := model.LedgerWindows[0]
	recent, _ := l.within(now, window)
	keep := math.Exp2(-min(1, float64(now.Sub(before))/float64(usualHalfLife)))
	var aged counts
	for _, round := range l.rounds[l.firstWithin(before, window):l.firstWithin(now, window)] {
		aged.add(round.counts)
	}
	var unexplained float64
	if !recent.recomputed() {
		stranded := max(0, share.Of(recent.unfetched(), recent.offered).Share()-model.MostCancelled)
		unexplained = (1-stranded)*aged.offered - aged.received - aged.failed
	}
	l.usual.Fade(keep, share.Of(unexplained, aged.offered))
	l.cancelled.Fade(keep, share.Of(aged.expired, aged.offered))
}

func (l *ledger) usualShare() float64 { return max(0, l.usual.Share()) }

// excusedShare does not page. Beside direct calls, cancellations look like a recomputed loss, and so are not among the usual.
func (l *ledger) excusedShare() float64 {
	return max(l.usualShare(), min(l.cancelled.Share(), model.MostCancelled))
}

func (l *ledger) followRun(sum counts, p *pool) {
	if !p.isDry() {
		l.run, l.standing = counts{}, 0
		return
	}
	l.run.add(sum)
	unanswered := l.run.offered - l.run.received - p.now.waiting
	switch {
	case unanswered < max(p.thresholds.MinRequests, share.UnlikelyRun(l.excusedShare())) || p.now.dryLong < model.RunPrompts:
		l.standing = 0
	case p.now.decodeRead.After(p.settled.decodeRead):
		l.standing++
	}
}

// prove returns the gravest loss that the counts show now.
func (l *ledger) prove(now time.Time, p *pool) provedLoss {
	if l.usualShare() > model.MendedShare {
		return provedLoss{} // the pool has decodes on other nodes, so only Prometheus can count it
	}
	// Decode must be read once more, since prefill may have been read just after it.
	if l.standing > 1 {
		return provedLoss{kind: model.TransferStopped, severity: model.Critical, from: p.now.drySince, counts: l.run}
	}
	usual, excused, tolerated := l.usualShare(), l.excusedShare(), p.thresholds.PartialShare
	grave := share.Test{Fewest: max(p.thresholds.MinRequests, model.GraveRequests), Share: max(model.GraveShare, excused+model.GraveMargin), Usual: max(excused, model.LeastCancelled)}
	light := share.Test{Fewest: p.thresholds.MinRequests, Share: usual + tolerated, Usual: usual + tolerated/2}

	var gravest provedLoss
	recent, _ := l.within(now, model.LedgerWindows[0])
	for _, window := range model.LedgerWindows {
		sum, from := l.within(now, window)
		loss := provedLoss{kind: model.TransferPartial, severity: model.Critical, from: from, counts: sum}
		switch {
		case sum.recomputed() && holds(grave, sum, recent, counts.lost):
			if sum.received == 0 {
				loss.kind = model.TransferStopped
			}
		case holds(grave, sum, recent, counts.unfetched):
			loss.kind = model.BlocksStranded
		case sum.recomputed() && holds(light, sum, recent, counts.lost) && l.run.offered == 0: // or the run is about to tell more
			loss.severity = model.Warning
		default:
			continue
		}
		if loss.outranks(gravest) {
			gravest = loss
		}
	}
	return gravest
}

// holds also asks the recent counts, or a loss that has ended would be proved again from the long window.
func holds(test share.Test, sum, recent counts, harmed func(counts) float64) bool {
	return test.Holds(sum.of(harmed(sum))) && recent.of(harmed(recent)).Share() >= test.Share
}

func (p provedLoss) outranks(other provedLoss) bool {
	order := []model.Kind{"", model.BlocksStranded, model.TransferPartial, model.TransferStopped}
	if p.severity != other.severity {
		return p.kind != "" && p.severity.Compare(other.severity) > 0
	}
	return slices.Index(order, p.kind) > slices.Index(order, other.kind)
}

// mended reports whether enough of the latest hand-overs have arrived. Idleness mends nothing.
func (l *ledger) mended(thresholds model.Thresholds) bool {
	var latest counts
	for _, round := range slices.Backward(l.rounds) {
		if !round.at.After(l.loss.provedAt) {
			break
		}
		latest.add(round.counts)
		harmed := min(latest.lost(), model.LostPerLong*latest.long)
		if l.loss.kind == model.BlocksStranded {
			harmed = min(latest.lost(), latest.unfetched())
		}
		arrived := share.Of(latest.received, latest.received+harmed)
		switch {
		case latest.received == l.rounds[len(l.rounds)-1].received: // one reading of one side proves nothing
		case latest.waiting >= thresholds.MinRequests: // a queue that grows shrinks the lost, and may be a stall
		case l.loss.severity == model.Critical && arrived.Share() > 1-model.MendedShare && share.Test{Usual: 1.0 / 2}.Holds(arrived):
			return true
		case arrived.Total >= 2*model.MendedRequests && arrived.Share() > 1-thresholds.PartialShare/2:
			return true
		}
	}
	return false
}

// nameCause asks what became of the lost hand-overs' blocks. It keeps its last answer while that does not show.
func (l *ledger) nameCause(now time.Time, p *pool) {
	sum, _ := l.within(now, model.LedgerWindows[0])
	if sum.lost() < p.thresholds.MinRequests {
		if l.loss.cause != "" {
			return
		}
		sum = l.loss.counts
	}
	switch {
	case l.loss.kind == model.BlocksStranded:
		l.loss.cause = catalogue.NeverClaimed
	case p.now.unissued != "":
		l.loss.cause = catalogue.ParamsNotIssued
	default:
		// Held blocks stop growing after a lease. So without a count of expiries only a few show that none are kept,
		// and that overturns no answer from before the first lease ended.
		fewHeld := l.loss.cause != catalogue.ParamsNotForwarded && p.now.held < model.FreedForCause*sum.lost()
		seesAll := p.now.knowsHeld && (p.now.knowsExpired || fewHeld)
		if cause := catalogue.CauseOfLoss(catalogue.Loss{Lost: sum.lost(), Kept: sum.unfetched(), SeesAllKept: seesAll}); cause != model.Undetermined {
			l.loss.cause = cause
		}
	}
}
