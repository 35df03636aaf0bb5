// Package causes ties each fault that the other detectors have found to what lies behind it:
// a line of the log, a link, a setting, or another engine. So one fault has one finding to act on.
package causes

import (
	"fmt"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/links"
	"github.com/kvscope/kvscope/internal/detect/logged"
	"github.com/kvscope/kvscope/internal/detect/stranded"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector finds the causes on the engine itself. It raises nothing, and is registered after those that do.
type Detector struct{}

// Observe implements detector.Detector.
func (*Detector) Observe(*detector.Engine) {}

// Judge implements detector.Detector.
func (*Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	for _, fault := range verdicts.Faults() {
		if fault.Kind.PerCause() {
			continue
		}
		blameMissingConnector(e, fault)
		nameFromLog(e, fault)
		blameSiblings(e, fault)
		blameSenders(e, fault)
		citeLinks(e, fault)
	}
}

// blameMissingConnector clears the router of a loss on a decode that could not have received anything.
func blameMissingConnector(e *detector.Engine, fault *model.Verdict) {
	if isLoss := fault.Kind == model.TransferStopped || fault.Kind == model.TransferPartial; isLoss && e.Account.Part.Unconnected {
		fault.Cause, fault.Overturns, fault.CauseEvidence = model.Undetermined, true, "It has no KV connector, so nothing that a router sends could bring it KV."
		_, fault.Remedy = catalogue.Describe(model.Misconfigured, catalogue.ConnectorMissing)
	}
}

// nameFromLog lets lines that would not have raised a finding by themselves name the cause of one that is measured.
func nameFromLog(e *detector.Engine, fault *model.Verdict) {
	log := logged.Of(e)
	heard := log.Heard(fault.Kind)
	if fault.Cause != model.Undetermined || len(heard) == 0 || len(log.Raised(fault.Kind)) > 0 {
		return
	}
	named := slices.MaxFunc(heard, func(a, b *logged.Episode) int { return a.Count - b.Count }).Verdict(e)
	named.Severity = fault.Severity
	*fault = detector.Join(named, *fault)
}

// blameSiblings names the cause of stranded blocks where requests with n above 1 account for half of them.
// Prefill holds each sibling under an id of its own, and its reply tells decode of only one.
func blameSiblings(e *detector.Engine, fault *model.Verdict) {
	siblings := e.Account.Recent.SiblingShare()
	_, share := stranded.Of(e).Stranded()
	if !isUnfetched(fault) || siblings < max(share/2, stranded.Of(e).UsualShare()/2, stranded.LeastExpired) {
		return
	}
	fault.Cause, fault.Summary, fault.Remedy = catalogue.SiblingsStranded, "", ""
	fault.CauseEvidence = fmt.Sprintf("Of the requests that this engine has lately prefilled, %s are siblings of another, from an n above 1.", wording.About(siblings))
}

// blameSenders clears decode of the blocks that it may well have asked for.
func blameSenders(e *detector.Engine, fault *model.Verdict) {
	if own := e.Verdicts.Fault(model.TransferFailed, ""); isUnfetched(fault) && own != nil && own.Cause == catalogue.SendersBlocked {
		fault.Cause, fault.Overturns, fault.CauseEvidence = model.Undetermined, true, "Decode's asks for such blocks queue behind this engine's blocked senders."
		fault.Summary, fault.Remedy = "", "Follow this engine's finding of senders_blocked."
	}
}

func isUnfetched(fault *model.Verdict) bool {
	return fault.Kind == model.BlocksStranded && slices.Contains(catalogue.UnfetchedCauses, fault.Cause)
}

// citeLinks adds to a fault of transfers the trouble that the engine's links have had meanwhile.
func citeLinks(e *detector.Engine, fault *model.Verdict) {
	onLinks := fault.Kind == model.HandshakeFailed || fault.Kind == model.TransferFailed || fault.Kind == model.TransportDegraded
	// Settings that do not fit fail on any link.
	if !onLinks || catalogue.NatureOf(fault.Kind, fault.Cause) == catalogue.Certain || fault.Cause == catalogue.DescriptorsInflated {
		return
	}
	for _, trouble := range links.Of(e).Faults() {
		if trouble.Severity != model.Info {
			detector.Say(fault, "Meanwhile a link has trouble (%s). %s", trouble.Cause, trouble.Evidence[0])
		}
	}
}
