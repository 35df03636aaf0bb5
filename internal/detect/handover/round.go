package handover

import (
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/unissued"
	"github.com/kvscope/kvscope/internal/model"
)

// poolRound is the pool as one round shows it.
type poolRound struct {
	at                time.Time
	prefills, decodes int
	// joined is set if an engine is read for the first time, or has restarted while one was unread. It may have replaced one whose last counts were never read.
	joined bool
	// unread names an engine whose side of the ledger is not known.
	unread string
	// added is what the round adds to the ledger.
	added counts
	// allRead is the time of the oldest scrape, which is of the engine stalest. decodeRead is that of the newest of a decode.
	allRead, decodeRead time.Time
	stalest             string

	waiting, held, dryLong  float64
	knowsHeld, knowsExpired bool
	// drySince is when a hand-over last arrived. The latest was offered between lastOffer and offeredBy.
	drySince, lastOffer, offeredBy time.Time
	// unfinished counts the requests that its prefills have got, and have yet to offer.
	unfinished float64
	// unissued names a prefill whose memory shows that it keeps no blocks.
	unissued string
}

// enter adds an engine's side, as it has just reported it.
func (p *pool) enter(e *detector.Engine, added counts, offeredBy time.Time) {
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
			round.lastOffer, round.offeredBy = detector.Later(round.lastOffer, offers.Latest[0]), detector.Later(round.offeredBy, offeredBy)
		}
	case receipts != nil:
		if round.decodes == 0 || e.Policy.Thresholds.PartialShare > p.thresholds.PartialShare {
			p.thresholds = e.Policy.Thresholds
		}
		round.decodes++
		round.decodeRead = detector.Later(round.decodeRead, e.Metrics.Time)
		round.waiting += receipts.Waiting
		round.dryLong += receipts.DryLong
		round.drySince = detector.Later(round.drySince, receipts.DrySince)
	case (part.Receives || part.Offers) && (e.Metrics.Up() || e.Metrics.Down().Reason != model.ReasonStarting && !e.Headless()):
		round.unread = e.Name
	}
	counted := e.Report.Offers != nil || e.Report.Receipts != nil
	if counted && (round.allRead.IsZero() || e.Metrics.Time.Before(round.allRead)) {
		round.allRead, round.stalest = e.Metrics.Time, e.Name
	}
	round.joined = round.joined || step != nil && (step.Unwatched || step.Restarted && p.now.unread != "")
	if unissued.Raised(e) {
		round.unissued = e.Name
	}
	round.added.add(added)
}

func (r *poolRound) hasBothSides() bool { return r.prefills > 0 && r.decodes > 0 && r.unread == "" }

// offeredNone reports whether its prefills have offered nothing during a span. An offer's time is known only
// to lie between two scrapes, so they must also have been seen without one for at least half of the span.
func (r *poolRound) offeredNone(span *model.Work) bool {
	return r.lastOffer.Before(span.From) && r.allRead.Sub(detector.Later(r.offeredBy, span.From)) >= span.To.Sub(span.From)/2
}
