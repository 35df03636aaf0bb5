package detect

import (
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// pool is what this node shows of the engines that hand KV to each other.
type pool struct {
	seen   time.Time
	now    presence
	ledger ledger
	// thresholds are those of its decode, or of the most tolerant of several.
	thresholds model.Thresholds
	// unpaired runs while one of the two sides is gone.
	unpaired stopwatch
}

// presence is the pool as the current snapshot shows it.
type presence struct {
	// node has every engine of the snapshot, whatever its pool.
	node []*engine

	prefills, decodes int
	// joined is set if an engine is read for the first time. It may have replaced one whose last counts were never read.
	joined bool
	// unread names an engine whose side of the ledger is not known.
	unread string
	// counts are what the snapshot adds to the ledger, and decodeRead is set if it has a new reading of a decode.
	counts     ledgerCounts
	decodeRead bool

	waiting, held, dryLong  float64
	knowsHeld, knowsExpired bool
	// dry is set if no decode has had a hand-over in this snapshot.
	dry bool
	// drySince is when a hand-over last arrived, and lastOffer a time before the latest was offered.
	drySince, lastOffer time.Time
	// unissued names a prefill whose memory shows that it keeps no blocks.
	unissued string
}

// enter adds an engine's side, after its own detectors have run.
func (p *pool) enter(e *engine) {
	now := &p.now
	owed, _ := e.owedKV()
	offers, receipts := e.offers(), e.receipts()
	switch {
	case offers != nil:
		now.knowsHeld = offers.Held != nil && (now.prefills == 0 || now.knowsHeld)
		now.knowsExpired = now.knowsExpired || offers.Expired != nil
		now.prefills++
		if offers.Held != nil {
			now.held += *offers.Held
		}
		if len(offers.Latest) > 0 {
			now.lastOffer = later(now.lastOffer, offers.Latest[0])
		}
	case receipts != nil:
		if now.decodes == 0 || e.Policy.Thresholds.PartialShare > p.thresholds.PartialShare {
			p.thresholds = e.Policy.Thresholds
		}
		now.dry = (receipts.Dry || e.step == nil) && (now.decodes == 0 || now.dry)
		now.decodes++
		now.decodeRead = now.decodeRead || e.step != nil
		now.waiting, now.dryLong, now.drySince = now.waiting+receipts.Waiting, now.dryLong+receipts.DryLong, later(now.drySince, receipts.DrySince)
	case (owed || e.offersKV()) && (e.Metrics.Up() || e.Metrics.Down().Reason != model.ReasonStarting && !e.isHeadless()):
		now.unread = e.Name
	}
	if e.step != nil && e.step.inherited {
		now.joined = true
	}
	if e.unissued.raised {
		now.unissued = e.Name
	}
	now.counts.add(e.counts)
}

func (p *pool) seesBothSides() bool {
	return p.now.prefills > 0 && p.now.decodes > 0 && p.now.unread == ""
}

// settle closes a snapshot. before is the pool as the last one showed it.
func (p *pool) settle(before presence) {
	oneSided := p.now.unread == "" && !p.seesBothSides()
	if p.unpaired.reaches(departedFor, oneSided, p.seen) {
		p.ledger = ledger{} // nothing could show the end of its loss any more
	}
	if !p.seesBothSides() || p.now.joined {
		p.ledger.interrupt()
		return
	}
	// An engine that comes back from a gap brings all the counts of that gap at once.
	if before.unread != "" || before.prefills == 0 || before.decodes == 0 {
		return
	}
	counts := p.now.counts
	counts.waiting, counts.held = p.now.waiting-before.waiting, p.now.held-before.held
	p.ledger.observe(p.seen, counts, p)
}
