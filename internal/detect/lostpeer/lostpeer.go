// Package lostpeer asks whether all of an engine's transfers with one peer have begun to fail, as the probes see them.
package lostpeer

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/transfers"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	outages transfers.PerPeer[outage]
}

// outage is a peer's run of failures with no success among them.
type outage struct {
	failures, disconnects float64
	from                  time.Time
	// worked is set once a transfer with the peer has succeeded.
	worked bool
	// othersAt is the engine's count of successes at the last failure.
	othersAt uint64
}

// A peer that nobody has tried for replacedAfter, while others work, has been replaced.
const replacedAfter = time.Minute

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	counter := transfers.Of(e)
	if counter.Lost {
		d.outages = nil
	}
	if counter.Step == nil {
		return
	}
	d.outages = d.outages.Follow(&counter.Traced)
	for peer, o := range d.outages {
		// Within one step the order is not known. A peer's death follows its last successes, so those are taken first.
		if peer.Step.Transfers > 0 || counter.Restarted {
			*o = outage{worked: peer.Step.Transfers > 0}
		}
		if peer.Step.Failures == 0 {
			continue
		}
		if o.failures == 0 {
			o.from = e.Now
		}
		o.failures += float64(peer.Step.Failures)
		o.disconnects += float64(peer.Step.Disconnects)
		o.othersAt = counter.All.Transfers
	}
}

// Judge implements detector.Detector. The few transfers that fail with any peer that restarts are only info.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	counter, named := transfers.Of(e), 0
	if counter.Tracing(e) {
		verdicts.Add(model.TransferFailed, detector.Healthy())
	}
	enough := e.MinRequests() * counter.Ranks
	for _, peer := range counter.Peers() {
		o := d.outages[peer]
		if o == nil || peer.Name == model.OtherPeers {
			continue
		}
		replaced := float64(counter.All.Transfers-o.othersAt) >= enough && counter.ReadAt.Sub(peer.FailedAt) > replacedAfter
		stoppedWorking := o.worked && o.failures > 0 && counter.ReadAt.Sub(o.from) >= detector.PeerRestart
		if replaced || o.disconnects == 0 && !stoppedWorking {
			continue
		}
		verdict := detector.Fault(catalogue.PeerDisconnected, detector.WarnIf(o.failures >= enough && peer.FailedAt.Sub(o.from) >= detector.PeerRestart))
		if named < transfers.MostNamed {
			verdict.Evidence = []string{o.evidence(peer.Name, e.Account.Words)}
			named++
		}
		verdicts.Add(model.TransferFailed, verdict)
	}
}

func (o *outage) evidence(peer string, words *model.Words) string {
	evidence := fmt.Sprintf("%s with %s failed since %s, and none has succeeded since.", wording.Count(o.failures, "transfer"), peer, wording.Clock(o.from))
	if o.disconnects > 0 {
		evidence += " " + words.Transport + " reported that the peer had disconnected."
	}
	return evidence
}
