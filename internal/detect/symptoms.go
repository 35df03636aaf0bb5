package detect

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file ties a verdict to its cause on another engine of the pool, so that one fault has one finding to act on.

// symptom marks stranded blocks as the outcome of a decode's fault.
type symptom struct {
	// evidence is empty unless they are. severity is the highest that such a fault has had.
	evidence string
	severity model.Severity
	// until is when the last blocks that the fault stranded have expired, and stranded is their count by then.
	until    time.Time
	stranded float64
	// ownFault is set once the finding has been more than that. It then stays, so that it does not flap.
	ownFault bool
}

// unfetchedCauses are what prefill sees of a decode's fault. After a failed transfer, decode may send its notice twice.
var unfetchedCauses = []model.Cause{catalogue.NeverClaimed, model.Undetermined, catalogue.LeaseExpired, catalogue.UnknownRequestNotified}

// peerFault is a fault that somebody will be told of.
type peerFault struct {
	engine *engine
	model.Verdict
}

// linkSymptoms takes the engines of a snapshot, each with its assessment at the same index.
func linkSymptoms(engines []*engine, assessments []model.Assessment) {
	faults := map[string][]peerFault{}
	for i, e := range engines {
		for _, verdict := range assessments[i].Verdicts {
			for _, part := range verdict.Parts() {
				if part.Judgement == model.Faulty && part.Severity != model.Info && !e.Policy.Muted(part.Kind, part.Cause) {
					faults[e.Pool] = append(faults[e.Pool], peerFault{e, part})
				}
			}
		}
	}
	for i, e := range engines {
		for at := range assessments[i].Verdicts {
			switch verdict := &assessments[i].Verdicts[at]; verdict.Kind {
			case model.BlocksStranded:
				e.blameDecode(verdict, faults[e.Pool])
			case model.HandshakeFailed:
				e.blameDeadListener(verdict, faults[e.Pool])
			default:
			}
		}
	}
}

// leavesBlocksUnfetched reports whether prefill goes on holding blocks for an engine with this fault.
func (f peerFault) leavesBlocksUnfetched() bool {
	if f.engine.role == model.RolePrefill {
		return false
	}
	switch f.Kind {
	case model.HandshakeFailed:
		return f.Cause != catalogue.SideChannelListenerDied
	case model.TransferFailed, model.EngineHung:
		return true
	case model.TransferStopped, model.TransferPartial:
		return f.Cause != catalogue.ParamsNotIssued && f.Cause != catalogue.PrefillBypassed
	default:
		return f.Cause == catalogue.ConnectorMissing || f.Cause == catalogue.ConnectorReplaced
	}
}

// blameDecode makes stranded blocks a remark, unless they do more harm than their cause has told of.
func (e *engine) blameDecode(verdict *model.Verdict, faults []peerFault) {
	s := &e.stranded.symptom
	if verdict.Judgement == model.Healthy {
		*s = symptom{}
	}
	if verdict.Judgement != model.Faulty || s.ownFault {
		return
	}
	for _, f := range faults {
		if f.engine != e && f.leavesBlocksUnfetched() {
			if f.Severity.Compare(s.severity) >= 0 {
				s.evidence = fmt.Sprintf("This follows from %s on %s, and ends after that is mended.", f.Kind, f.engine.Name)
				s.severity = f.Severity
			}
			s.until = e.seen.Add(e.terms().lease + overduePatience)
		}
	}
	switch stranded := max(e.stranded.unclaimed.bad, e.stranded.expired.bad); {
	case !e.seen.After(s.until):
		s.stranded = stranded
	case stranded-s.stranded >= e.Policy.Thresholds.MinRequests:
		*s = symptom{}
	}

	graver := verdict.Severity == model.Critical && (s.severity != model.Critical || e.cacheIsFull())
	s.ownFault = graver || !slices.Contains(unfetchedCauses, verdict.Cause)
	if s.evidence != "" && !s.ownFault {
		verdict.Severity, verdict.Evidence = model.Info, slices.Insert(verdict.Evidence, 0, s.evidence)
	}
}

// blameDeadListener corrects a log that shows only that a peer did not answer, and at which address.
func (e *engine) blameDeadListener(verdict *model.Verdict, faults []peerFault) {
	if verdict.Judgement != model.Faulty || verdict.Cause != catalogue.SideChannelTimeout && verdict.Cause != catalogue.SideChannelLoopback {
		return
	}
	dialled := e.journal.where(model.HandshakeFailed, true)[0].peers
	for _, f := range faults {
		if f.Cause == catalogue.SideChannelListenerDied && f.engine != e && f.engine.mayBe(dialled) {
			verdict.Cause, verdict.CauseEvidence = catalogue.SideChannelTimeout, fmt.Sprintf("The listener of its peer %s has died.", f.engine.Name)
			verdict.Summary, verdict.Remedy = "", fmt.Sprintf("Restart %s, and see its own finding.", f.engine.Name)
			return
		}
	}
}
