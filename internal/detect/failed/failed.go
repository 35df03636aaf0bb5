// Package failed asks whether a lasting share of an engine's transfers end in an error, by its own count of them.
package failed

import (
	"cmp"
	"slices"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/logged"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/detect/transfers"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	share.Episode
	// recent fades, so that the severity follows a fault that gets worse.
	recent  share.Tally
	errored float64
}

// The severity rests on about recentWindow times min_requests, and one step replaces at most mostForgotten of those.
const recentWindow, mostForgotten = 8, 0.5

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	wasRaised := d.Raised
	if step := e.Account.Step; step != nil && !step.Unwatched {
		d.count(step, e.Policy.Thresholds)
	}
	// A request whose handshake failed counts as a failed transfer too. If most are those, the handshake's finding says it all.
	// One that was raised here before stays until that has taken its place.
	log := logged.Of(e)
	handshakes := log.FailedHandshakesSince(d.From)
	if handshakes > 0 && handshakes >= d.Bad/2 && (!wasRaised || log.HandshakesFail()) {
		*d = Detector{}
	}
}

func (d *Detector) count(step *model.Work, thresholds model.Thresholds) {
	seen, tolerated, fewest := share.Of(step.Failed, step.Failed+step.Delivered()), thresholds.FailedShare, thresholds.MinRequests
	if d.Raised {
		d.Recover(seen, tolerated/2, tolerated, fewest)
	} else {
		d.Accumulate(step.From, seen, tolerated, fewest)
		d.Raised = d.Sustained(fewest)
	}
	if !d.Open() {
		*d = Detector{}
		return
	}
	d.errored += step.Errored
	d.recent.Fade(1-min(mostForgotten, seen.Total/(recentWindow*fewest)), seen)
}

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	verdicts.Add(model.TransferFailed, e.FromMetrics(e.Account.Part.Connected, e.Account.Can.CountFailures, func() model.Verdict { return d.verdict(e) }))
}

func (d *Detector) verdict(e *detector.Engine) model.Verdict {
	if !d.Raised {
		return detector.Healthy()
	}
	verdict := detector.Fault(model.Undetermined, model.Warning)
	if d.recent.Share() >= model.CriticalFailedShare {
		verdict.Severity = model.Critical
	}
	detector.Say(&verdict, "The KV transfer failed for %s of %s (%s) since %s.", wording.Number(d.Bad), wording.Requests(d.Total), wording.Percent(d.Share()), wording.Clock(d.From))
	if d.errored > 0 {
		detector.Say(&verdict, "%s ended in an error in that time.", wording.Requests(d.errored))
	} else {
		detector.Say(&verdict, "%s", e.Account.Words.HiddenFailures)
	}

	peers := transfers.Of(e).Peers()
	failing := slices.DeleteFunc(slices.Clone(peers), func(p *transfers.Peer) bool { return p.FailedAt.Before(d.From) })
	if len(failing) > 0 {
		worst := slices.MaxFunc(failing, func(a, b *transfers.Peer) int { return cmp.Compare(a.Total.Failures, b.Total.Failures) })
		detector.Say(&verdict, "Transfers failed with %d of its %d peers, most with %s.", len(failing), len(peers), worst.Name)
	}
	return verdict
}
