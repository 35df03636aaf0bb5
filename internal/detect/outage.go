package detect

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// outage is a peer's run of failures with no success among them.
type outage struct {
	failures, disconnects float64
	from                  time.Time
	// worked is set once a transfer with the peer has succeeded.
	worked bool
	// othersAt is the engine's count of successes at the last failure.
	othersAt uint64
}

func (o *outage) observe(p *peer, f *flows, now time.Time) {
	// Within one step the order is not known, and a peer's death follows its last successes.
	if p.step.Transfers > 0 || f.restarted {
		*o = outage{worked: p.step.Transfers > 0}
	}
	if p.step.Failures == 0 {
		return
	}
	if o.failures == 0 {
		o.from = now
	}
	o.failures, o.disconnects, o.othersAt = o.failures+float64(p.step.Failures), o.disconnects+float64(p.step.Disconnects), f.all.Transfers
}

// lostPeerVerdict names a peer that has stopped working. The few transfers that
// fail with any peer that restarts are only info.
func (e *engine) lostPeerVerdict() model.Verdict {
	f, enough := &e.flows, e.Policy.Thresholds.MinRequests*e.flows.ranks
	var lost []model.Verdict
	for _, p := range f.sorted() {
		o := p.outage
		replaced := float64(f.all.Transfers-o.othersAt) >= enough && f.readAt.Sub(p.failedAt) > time.Minute
		inferred := o.worked && o.failures > 0 && f.readAt.Sub(o.from) >= lastingSpan
		if p.name == model.OtherPeers || replaced || o.disconnects == 0 && !inferred {
			continue
		}
		evidence := fmt.Sprintf("%s with %s failed since %s, and none has succeeded since.", transfers(o.failures), p.name, wording.Clock(o.from))
		if o.disconnects > 0 {
			evidence += " NIXL reported that the peer had disconnected."
		}
		verdict := fault(catalogue.PeerDisconnected, warnIf(o.failures >= enough && p.failedAt.Sub(o.from) >= lastingSpan), evidence)
		if len(lost) >= mostPeersNamed {
			verdict.Evidence = nil
		}
		lost = append(lost, verdict)
	}
	return firstFaulty(append(lost, model.Verdict{})...)
}

const mostPeersNamed = 3
