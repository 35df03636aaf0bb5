package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Faulty reports whether there is a finding of warning or above.
func Faulty(findings []model.Finding) bool {
	return slices.ContainsFunc(findings, func(f model.Finding) bool { return f.Severity != model.Info })
}

// DiscoveryFailure returns why engines may be missing from the status, or nil.
func DiscoveryFailure(status *model.Status) *model.Failure {
	if failure := status.Sources[model.SourceDiscovery]; failure != nil && failure.Reason != model.ReasonDisabled {
		return failure
	}
	// Unless an engine's process shows that the node's are in sight, engines may be found only by their pods.
	if !slices.ContainsFunc(status.Engines, func(a model.Assessment) bool { return a.Engine.PID != 0 }) {
		return status.Sources[model.SourceKubernetes]
	}
	return nil
}

// Coverage follows the rounds of doctor or replay, to say which hand-overs they could not judge.
// Without that, an empty list of findings would pass for good health. The zero value is ready.
type Coverage struct {
	// engines has each one as it was when its side of the ledger was last known, or else as it was last seen.
	engines map[string]model.Assessment
}

// Note takes the next status.
func (c *Coverage) Note(status *model.Status) {
	if c.engines == nil {
		c.engines = map[string]model.Assessment{}
	}
	for _, a := range status.Engines {
		if inLedger(a) || !inLedger(c.engines[a.Engine.Name]) {
			c.engines[a.Engine.Name] = a
		}
	}
}

func inLedger(a model.Assessment) bool { return a.Offers != nil || a.Receipts != nil }

// Starved names a decode that serves prompts by itself while no KV is seen to arrive. It is empty if there is none.
func (c *Coverage) Starved() string {
	for _, name := range slices.Sorted(maps.Keys(c.engines)) {
		if starved(c.engines[name]) {
			return name
		}
	}
	return ""
}

func starved(a model.Assessment) bool {
	r := a.Receipts
	return r != nil && (r.DryLong >= model.RunPrompts || !a.Intake.Witnessed && r.DryPrompts > 0)
}

// Doubts returns a sentence for each reason why the hand-overs of some engines were not judged.
func (c *Coverage) Doubts() (sentences []string) {
	doubtOf := func(name string) string { return c.doubtOf(c.engines[name]) }
	for _, names := range wording.GroupBy(slices.Sorted(maps.Keys(c.engines)), doubtOf) {
		if doubt := doubtOf(names[0]); doubt != "" {
			sentences = append(sentences, fmt.Sprintf("On %s: %s", wording.Some(names), doubt))
		}
	}
	return sentences
}

// lossKinds are the findings that say what became of a decode's KV, and so leave no doubt.
var lossKinds = []model.Kind{model.TransferStopped, model.TransferPartial, model.TransferFailed, model.HandshakeFailed}

func (c *Coverage) doubtOf(a model.Assessment) string {
	const inPrometheus = " of its pool is in sight. The alert rules add up the hand-overs of all nodes."
	var offered float64
	var prefills, decodes int
	for _, other := range c.engines {
		switch {
		case other.Engine.Pool != a.Engine.Pool:
		case other.Offers != nil:
			prefills, offered = prefills+1, offered+other.Offers.Offered
		case other.Receipts != nil:
			decodes++
		}
	}
	switch stopped := a.Verdict(model.TransferStopped); {
	case !inLedger(a) && stopped.Judgement == model.Blind:
		return "cannot tell whether KV is handed over: " + stopped.Missing + "."
	case a.Offers != nil && decodes == 0:
		return "cannot tell whether its hand-overs arrive: no decode" + inPrometheus
	case a.Receipts == nil, slices.ContainsFunc(lossKinds, func(k model.Kind) bool { return a.Verdict(k).Judgement == model.Faulty }):
		return ""
	case starved(a):
		return fmt.Sprintf("cannot tell whether KV still arrives: it served the last %s by itself. That is a stop, unless the router chose so.",
			wording.Count(max(a.Receipts.DryPrompts, a.Receipts.DryLong), "prompt"))
	case !a.Intake.Witnessed:
		return "cannot tell whether KV arrives: it served no prompt in that time. `kvscope verify` sends some."
	case prefills == 0:
		return "KV arrives, but cannot tell whether some is lost: no prefill" + inPrometheus
	case offered < model.GraveRequests:
		return "KV arrives, but cannot tell whether some is lost: too few hand-overs were offered in that time."
	default:
		return ""
	}
}

// Conclusion follows the findings on a terminal, after an empty line. Beside a fault it is empty if there is no doubt.
func (c *Coverage) Conclusion(findings []model.Finding) string {
	var list strings.Builder
	for _, doubt := range c.Doubts() {
		list.WriteString(Wrap("  - ", doubt))
	}
	switch {
	case len(findings) == 0 && list.Len() == 0:
		return "\nNothing found.\n"
	case len(findings) == 0:
		return "\nNo finding, but not all could be judged, so this is no sign of health:\n" + list.String()
	case list.Len() > 0:
		return "\nNot all could be judged:\n" + list.String()
	default:
		return ""
	}
}
