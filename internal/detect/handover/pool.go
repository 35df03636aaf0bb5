package handover

import (
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/unissued"
	"github.com/kvscope/kvscope/internal/model"
)

// pool is what this node shows of the engines that hand KV to each other.
type pool struct {
	// next is being added up, and now is the last round that has ended.
	next, now poolRound
	ledger    ledger
	// thresholds are those of its decode, or of the most tolerant of several.
	thresholds model.Thresholds
	// oneSided runs while one of the two sides is gone.
	oneSided detector.Stopwatch
}

// poolRound is the pool as one round shows it.
type poolRound struct {
	at                time.Time
	prefills, decodes int
	// joined is set if an engine is read for the first time. It may have replaced one whose last counts were never read.
	joined bool
	// unread names an engine whose side of the ledger is not known.
	unread string
	// added is what the round adds to the ledger, and decodeRead is set if it has a new scrape of a decode.
	added      counts
	decodeRead bool

	waiting, held, dryLong  float64
	knowsHeld, knowsExpired bool
	// dry is set if no decode has had a hand-over in this round.
	dry bool
	// drySince is when a hand-over last arrived, and lastOffer a time before the latest was offered.
	drySince, lastOffer time.Time
	// unfinished counts the requests that its prefills have got, and have yet to offer.
	unfinished float64
	// unissued names a prefill whose memory shows that it keeps no blocks.
	unissued string
}

func poolOf(e *detector.Engine) *pool { return detector.OfPool[pool](e) }

// enter adds an engine's side, as it has just reported it.
func (p *pool) enter(e *detector.Engine, added counts) {
	round, step, part := &p.next, e.Account.Step, e.Account.Part
	switch offers, receipts := e.Report.Offers, e.Report.Receipts; {
	case offers != nil:
		round.knowsHeld = offers.Held != nil && (round.prefills == 0 || round.knowsHeld)
		round.knowsExpired = round.knowsExpired || offers.Expired != nil
		round.prefills++
		round.unfinished += e.Account.Life.Running + e.Account.Life.Waiting
		if offers.Held != nil {
			round.held += *offers.Held
		}
		if len(offers.Latest) > 0 {
			round.lastOffer = detector.Later(round.lastOffer, offers.Latest[0])
		}
	case receipts != nil:
		if round.decodes == 0 || e.Policy.Thresholds.PartialShare > p.thresholds.PartialShare {
			p.thresholds = e.Policy.Thresholds
		}
		round.dry = (receipts.Dry || step == nil) && (round.decodes == 0 || round.dry)
		round.decodes++
		round.decodeRead = round.decodeRead || step != nil
		round.waiting += receipts.Waiting
		round.dryLong += receipts.DryLong
		round.drySince = detector.Later(round.drySince, receipts.DrySince)
	case (part.Receives || part.Offers) && (e.Metrics.Up() || e.Metrics.Down().Reason != model.ReasonStarting && !e.Headless()):
		round.unread = e.Name
	}
	round.joined = round.joined || step != nil && step.Unwatched
	if unissued.Raised(e) {
		round.unissued = e.Name
	}
	round.added.add(added)
}

func (r *poolRound) hasBothSides() bool { return r.prefills > 0 && r.decodes > 0 && r.unread == "" }

// EndRound implements detector.PoolState.
func (p *pool) EndRound(now time.Time) {
	before := p.now
	p.now, p.next = p.next, poolRound{}
	p.now.at = now

	p.oneSided.Note(p.now.unread == "" && !p.now.hasBothSides(), now, detector.GoneAfter)
	switch {
	case p.oneSided.Reached(detector.GoneAfter):
		p.ledger = ledger{} // nothing could show the end of its loss any more
	case !p.now.hasBothSides() || p.now.joined:
		p.ledger.interrupt()
	case before.hasBothSides(): // an engine that is back from a gap brings all the counts of that gap at once
		added := p.now.added
		added.waiting, added.held = p.now.waiting-before.waiting, p.now.held-before.held
		p.ledger.observe(now, added, p)
	}
}
