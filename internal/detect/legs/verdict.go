package legs

import (
	"fmt"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// lostLeg is zero while none is named.
type lostLeg struct {
	cause    model.Cause
	evidence string
}

// Judge implements detector.Detector. It also names the cause of failures, so it is registered after the detectors of those.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	if !e.Account.Part.Paired {
		return
	}
	verdicts.Add(model.TransferFailed, d.verdict(e))

	fault := verdicts.Fault(model.TransferFailed, "")
	if fault == nil {
		d.lost = lostLeg{}
		return
	}
	d.findLostLeg(e)
	if d.lost.cause != "" && (fault.Cause == model.Undetermined || fault.Cause == catalogue.TransferHung) {
		fault.Cause, fault.CauseEvidence = d.lost.cause, d.lost.evidence
	}
}

func (d *Detector) verdict(e *detector.Engine) model.Verdict {
	switch {
	case e.Account.Legs == nil:
		return detector.Blind("its queues show neither in its metrics nor in its memory")
	case d.stall.severity == "":
		return detector.Healthy()
	}
	awaited, peer := "their KV", "A prefill that computes one very long prompt"
	if e.Account.Role == model.RolePrefill {
		awaited, peer = "decode to take their KV", "A decode whose cache is full"
	}
	verdict := detector.Fault(catalogue.TransferHung, d.stall.severity)
	detector.Say(&verdict, "Requests have waited in vain for %s since %s. Now %s wait.", awaited, wording.Clock(d.stall.from), wording.Number(d.latest().ForPeer))
	detector.Say(&verdict, "In the last %s, %s came and %s had their KV moved. The engine gives each up after %s, and logs nothing before.",
		wording.Duration(d.limit), wording.Number(d.lately(&d.began)), wording.Number(d.lately(&d.delivered)), wording.Duration(d.latest().Timeout))
	if len(otherSide(e)) == 0 {
		detector.Say(&verdict, "%s looks the same from here. The alert rules see the other side, and allow for that.", peer)
	}
	return verdict
}

// findLostLeg compares the two sides, which wait for the same requests. What waits on this one and not on
// the other never reached the other. It keeps its last answer while too few wait to tell.
func (d *Detector) findLostLeg(e *detector.Engine) {
	peers, there := otherSide(e), 0.0
	for _, peer := range peers {
		// A peer with a fault of its own got its leg, and one that cannot be read may have.
		if peer.Account.Legs == nil || hasFault(peer) {
			d.lost = lostLeg{}
			return
		}
		there += peer.Account.Legs.Waiting
	}
	legs := e.Account.Legs
	if len(peers) == 0 || legs == nil || legs.ForPeer < e.MinRequests() || there >= model.LostLegShare*legs.ForPeer {
		return
	}
	cause, side := catalogue.PrefillLegLost, "prefills"
	if e.Account.Role == model.RolePrefill {
		cause, side = catalogue.DecodeLegLost, "decodes"
	}
	d.lost = lostLeg{cause, fmt.Sprintf("At %s it had %s waiting, and the %s in sight had %s. So they never got the others.",
		wording.Clock(legs.At), wording.Requests(legs.ForPeer), side, wording.Number(there))}
}

func hasFault(e *detector.Engine) bool {
	return Stalled(e) || e.Verdicts.Fault(model.TransferFailed, "") != nil || e.Verdicts.Fault(model.HandshakeFailed, "") != nil
}
