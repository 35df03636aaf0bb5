// Package handover asks whether what prefill finishes for decode arrives there.
//
// The proof is a pool's ledger: what its prefills offered against what its decodes received. A decode
// alone can only suspect a fault, from the long prompts that it computes, since its router may have chosen so.
// docs/detectors.md explains both.
package handover

import (
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// Detector keeps one engine's side of the ledger. An engine has at most one of the two.
type Detector struct {
	decode  decodeSide
	prefill prefillSide
	// computedLongAt is when it last computed a long prompt.
	computedLongAt time.Time
}

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	a := &e.Account
	if !a.Part.Receives {
		d.decode = decodeSide{}
	}
	// A router may send n to both sides or only to decode, so the ledger balances only in the requests that clients sent.
	parents := 1 - a.Recent.SiblingShare()
	var added counts
	switch {
	case a.Step == nil, !a.Can.CountHandovers.Has:
	case a.Part.Receives:
		added = d.decode.observe(*a.Step, parents, e.Policy.Thresholds)
		if added.long > 0 || d.decode.receipts.DryLong > 0 {
			d.computedLongAt = e.Now
		}
	case a.Part.Offers:
		added = d.prefill.observe(*a.Step, parents, a.Lease.Duration)
	}
	if a.Part.Offers {
		d.prefill.countHeld(e)
	}
	d.report(e)
	poolOf(e).enter(e, added, d.prefill.offeredBy)
}

func (d *Detector) report(e *detector.Engine) {
	a, report := &e.Account, &e.Report
	report.Offers, report.Receipts = nil, nil
	switch {
	case !e.Metrics.Up(), !a.Can.CountHandovers.Has:
	case a.Part.Receives:
		report.Receipts = new(d.decode.receipts)
		report.Receipts.Waiting = a.Load.Unreceived
	case a.Part.Offers:
		report.Offers = d.prefill.offers(a.Can.CountExpiries.Has)
	}
	report.Intake = model.Intake{
		Owed: a.Part.Receives, Ever: d.decode.everArrived, Witnessed: d.decode.witnessed,
		Confirmed: report.Receipts != nil && d.decode.arrivals >= e.MinRequests(),
	}
}
