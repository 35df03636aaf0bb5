package causes

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/logged"
	"github.com/kvscope/kvscope/internal/detect/stranded"
	"github.com/kvscope/kvscope/internal/model"
)

// Peers ties a fault to its cause on another engine of the pool. Those
// must have their own causes by then, so it is registered after the Detector.
type Peers struct {
	stranding stranding
}

// stranding marks a prefill's stranded blocks as the outcome of a decode's fault.
type stranding struct {
	// evidence is empty unless they are. severity is the highest that such a fault has had.
	evidence string
	severity model.Severity
	// until is when the last blocks that the fault stranded have expired, and requests is their count by then.
	until    time.Time
	requests float64
	// ownFault is set once the finding has been more than that. It then stays, so that it does not flap.
	ownFault bool
}

// Observe implements detector.Detector.
func (*Peers) Observe(*detector.Engine) {}

// Judge implements detector.Detector.
func (p *Peers) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	if fault := verdicts.Fault(model.BlocksStranded, ""); fault != nil {
		p.stranding.blameDecode(e, fault)
	} else if verdicts.Joined(model.BlocksStranded).Judgement == model.Healthy {
		p.stranding = stranding{}
	}
	if fault := verdicts.Fault(model.HandshakeFailed, ""); fault != nil {
		blameDeadListener(e, fault)
	}
	if fault := verdicts.Fault(model.TransferFailed, ""); fault != nil {
		nameBannedPair(e, fault)
	}
}

// faultsOfPool yields the other engines' faults that somebody will be told of.
func faultsOfPool(e *detector.Engine) iter.Seq2[*detector.Engine, *model.Verdict] {
	return func(yield func(*detector.Engine, *model.Verdict) bool) {
		for _, other := range e.InSight {
			if other == e || other.Pool != e.Pool {
				continue
			}
			for _, fault := range other.Verdicts.Faults() {
				if fault.Severity != model.Info && !other.Policy.Muted(fault.Kind, fault.Cause) && !yield(other, fault) {
					return
				}
			}
		}
	}
}

// leavesBlocksUnfetched reports whether prefill goes on holding blocks for a decode with this fault.
func leavesBlocksUnfetched(fault *model.Verdict) bool {
	switch fault.Kind {
	case model.HandshakeFailed:
		return fault.Cause != catalogue.SideChannelListenerDied
	case model.TransferFailed, model.EngineHung:
		return true
	case model.TransferStopped, model.TransferPartial:
		return fault.Cause != catalogue.ParamsNotIssued && fault.Cause != catalogue.PrefillBypassed
	default:
		return fault.Cause == catalogue.ConnectorMissing || fault.Cause == catalogue.ConnectorReplaced
	}
}

// blameDecode makes stranded blocks a remark, unless they do more harm than their cause has told of.
func (s *stranding) blameDecode(e *detector.Engine, own *model.Verdict) {
	if s.ownFault {
		return
	}
	for decode, fault := range faultsOfPool(e) {
		if decode.Account.Role == model.RolePrefill || !leavesBlocksUnfetched(fault) {
			continue
		}
		if fault.Severity.Compare(s.severity) >= 0 {
			s.evidence = fmt.Sprintf("This follows from %s on %s, and ends after that is mended.", fault.Kind, decode.Name)
			s.severity = fault.Severity
		}
		s.until = e.Now.Add(e.Account.Lease.Duration + stranded.OverduePatience)
	}
	requests, _ := stranded.Of(e).Stranded()
	switch {
	case !e.Now.After(s.until):
		s.requests = requests
	case requests-s.requests >= e.MinRequests():
		*s = stranding{} // blocks go on stranding after decode has mended
	}

	graver := own.Severity == model.Critical && (s.severity != model.Critical || e.CacheIsFull())
	s.ownFault = graver || !isUnfetched(own)
	if s.evidence != "" && !s.ownFault {
		own.Severity, own.Evidence = model.Info, slices.Insert(own.Evidence, 0, s.evidence)
	}
}

// blameDeadListener corrects a log that shows only that a peer did not answer, and at which address.
func blameDeadListener(e *detector.Engine, own *model.Verdict) {
	if own.Cause != catalogue.SideChannelTimeout && own.Cause != catalogue.SideChannelLoopback {
		return
	}
	for peer, fault := range faultsOfPool(e) {
		if fault.Cause == catalogue.SideChannelListenerDied && logged.Of(e).MayHaveDialled(peer) {
			own.Cause, own.CauseEvidence = catalogue.SideChannelTimeout, fmt.Sprintf("The listener of its peer %s has died.", peer.Name)
			own.Summary, own.Remedy = "", fmt.Sprintf("Restart %s, and see its own finding.", peer.Name)
			return
		}
	}
}

// nameBannedPair tells both sides of a ban which engine to restart. Prefill's log has only an address, and decode's only that prefill failed.
func nameBannedPair(e *detector.Engine, own *model.Verdict) {
	if !slices.Contains([]model.Cause{catalogue.PeerBanned, catalogue.WriteFailed, model.Undetermined}, own.Cause) {
		return
	}
	var banned, pairs []string
	for _, peer := range e.Peers() {
		for _, pair := range [][2]*detector.Engine{{e, peer}, {peer, e}} {
			prefill, decode := pair[0], pair[1]
			if fault := prefill.Verdicts.Fault(model.TransferFailed, ""); fault != nil && fault.Cause == catalogue.PeerBanned && logged.Of(prefill).Bans(logged.Of(decode)) {
				banned, pairs = model.AppendNew(banned, len(e.InSight), decode.Name), append(pairs, prefill.Name+" has banned "+decode.Name+".")
			}
		}
	}
	if len(banned) > 0 {
		own.Cause, own.CauseEvidence = catalogue.PeerBanned, strings.Join(pairs, " ")
		own.Summary, own.Remedy = "", catalogue.RemedyOfBan(strings.Join(banned, " and "))
	}
}
