package legs

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// lostLeg has no cause while none is named.
type lostLeg struct {
	cause    model.Cause
	evidence string
	// doubtedAt is when another fault last explained why requests wait.
	doubtedAt time.Time
}

// Judge implements detector.Detector. It also names the cause of failures, so it is registered after the detectors of those.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	if !e.Account.Part.Paired {
		return
	}
	verdicts.Add(model.TransferFailed, d.verdict(e))

	fault := verdicts.Fault(model.TransferFailed, "")
	if fault == nil {
		if verdicts.Joined(model.TransferFailed).Judgement == model.Healthy {
			d.lost, d.mend = lostLeg{doubtedAt: d.lost.doubtedAt}, mend{}
		}
		return
	}
	d.findLostLeg(e)
	switch {
	case !namesNoCause(fault):
	case !d.mend.since.IsZero():
		*fault = d.backlog()
	case d.lost.cause != "":
		fault.Cause, fault.CauseEvidence = d.lost.cause, d.lost.evidence
	}
}

// backlog is the remark that is left of a stall once it is mended.
func (d *Detector) backlog() model.Verdict {
	verdict := detector.Fault(catalogue.TransferHung, model.Info, fmt.Sprintf("New requests have had their KV moved since %s.", wording.Clock(d.mend.since)))
	verdict.Kind, verdict.Summary = model.TransferFailed, "A stall is over, but the requests that it caught still wait or fail."
	verdict.Remedy = fmt.Sprintf("Nothing needs doing: the engine gives each of them up after %s.", wording.Duration(d.latest().Timeout))
	return verdict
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

// findLostLeg compares the two sides, which get the same requests. What waits on this one, and neither waits nor has
// passed on the other, never reached the other. It keeps its last answer while it cannot tell.
func (d *Detector) findLostLeg(e *detector.Engine) {
	peers, legs := otherSide(e), e.Account.Legs
	// What another fault has caught, on either side, waits until its timeout.
	if slices.ContainsFunc(peers, func(peer *detector.Engine) bool { return explains(peer, d.waiting()) }) || e.Verdicts.Fault(model.HandshakeFailed, "") != nil {
		d.lost = lostLeg{doubtedAt: e.Now}
	}
	// A peer that cannot be read may have got them.
	unread := slices.ContainsFunc(peers, func(peer *detector.Engine) bool { return peer.Account.Legs == nil })
	if len(peers) == 0 || unread || legs == nil || e.Now.Sub(d.lost.doubtedAt) < legs.Timeout {
		return
	}
	var waiting, unmatched float64
	for _, peer := range peers {
		waiting, unmatched = waiting+peer.Account.Legs.Waiting, unmatched+deliveries(peer)
	}
	for _, ours := range otherSide(peers[0]) {
		unmatched -= deliveries(ours)
	}
	if legs.ForPeer < e.MinRequests() || waiting+max(0, unmatched) >= model.LostLegShare*legs.ForPeer {
		return
	}
	cause, side := catalogue.PrefillLegLost, "prefills"
	if e.Account.Role == model.RolePrefill {
		cause, side = catalogue.DecodeLegLost, "decodes"
	}
	d.lost = lostLeg{cause: cause, evidence: fmt.Sprintf("At %s it had %s waiting, and the %s in sight had %s. So they never got the others.",
		wording.Clock(legs.At), wording.Requests(legs.ForPeer), side, wording.Number(waiting))}
}

// deliveries counts an engine's within its timeout. Those that readings of memory happen to catch cannot be compared.
func deliveries(e *detector.Engine) float64 {
	legs := e.Account.Legs
	if legs == nil || legs.Sampled {
		return 0
	}
	return detector.Of[*Detector](e).delivered.Between(legs.At.Add(-legs.Timeout), legs.At)
}

// waiting is the engine's queue when it was last read.
func (d *Detector) waiting() float64 {
	if len(d.readings) == 0 {
		return 0
	}
	return d.latest().Waiting
}

// explains reports whether a peer has a fault that may keep so many requests waiting. A
// shorter queue does not: lost legs fill a decode's cache, and then prefill waits with the rest.
func explains(peer *detector.Engine, waiting float64) bool {
	fault := peer.Verdicts.Fault(model.TransferFailed, "")
	switch {
	case peer.Verdicts.Fault(model.HandshakeFailed, "") != nil, fault != nil && !namesNoCause(fault):
		return true
	case Stalled(peer):
		return detector.Of[*Detector](peer).waiting() >= model.LostLegShare*waiting
	default:
		return fault != nil
	}
}

// namesNoCause reports whether a fault says only that requests wait or fail.
func namesNoCause(fault *model.Verdict) bool {
	return fault.Cause == model.Undetermined || fault.Cause == catalogue.TransferHung
}
