package statuspage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/wording"
)

// tone is how something looks, from the most urgent to the least. Only good is green.
type tone int

const (
	critical tone = iota
	warning
	unknown
	// quiet is neither good nor bad: muted, or no part in KV transfer.
	quiet
	good
)

// Class is the tone's name in the style sheet.
func (t tone) Class() string {
	return [...]string{"critical", "warning", "unknown", "quiet", "good"}[t]
}

// Sign tells tones apart without colour.
func (t tone) Sign() string { return [...]string{"✖", "▲", "?", "–", "✔"}[t] }

// state is a tone in words.
type state struct {
	Tone tone
	Word string
}

var (
	muted      = state{quiet, "Muted"}
	aggregated = state{quiet, "Aggregated"}
	cannotTell = state{unknown, "Cannot tell"}
	receiving  = state{good, "Receiving KV"}
)

func stateOfFinding(f model.Finding) state {
	switch {
	case f.Muted:
		return muted
	case f.Severity == model.Critical:
		return state{critical, "Critical"}
	case f.Severity == model.Warning:
		return state{warning, "Warning"}
	default:
		return state{quiet, "Info"}
	}
}

// stateOfEngine takes the engine's findings, most important first.
func stateOfEngine(a model.Assessment, findings []model.Finding) state {
	metrics := a.Engine.Metrics
	switch {
	case report.Faulty(findings):
		return stateOfFinding(findings[0])
	case !metrics.Up() && metrics.Down().Reason == model.ReasonStarting:
		return state{unknown, "Starting"}
	case !metrics.Up(), a.Verdict(model.TransferStopped).Judgement == model.Blind, a.Verdict(model.BlocksStranded).Judgement == model.Blind:
		return cannotTell
	case slices.ContainsFunc(findings, func(f model.Finding) bool { return f.Muted }):
		return muted
	case a.Role == model.RoleAggregated:
		return aggregated
	case a.Intake.Owed && a.Intake.Confirmed:
		return receiving
	case metrics.Value.Counters[model.PromptTokens] == 0:
		return state{unknown, "No traffic yet"}
	case a.Intake.Owed:
		return state{unknown, "Unconfirmed"}
	default:
		return state{good, "No fault"}
	}
}

// verdict is the page's first line, and the smaller one below it.
type verdict struct {
	state
	Line, Detail string
}

func verdictOf(now Moment, rows []engineRow) verdict {
	status := now.Status
	switch {
	case status == nil:
		return verdict{state{unknown, "No data yet"}, "kvscope has not read its engines yet.", ""}
	case now.Stalled:
		return verdict{state{unknown, "Stale"}, "kvscope has stopped reading its engines.",
			"All below is as of " + wording.Clock(status.Time) + ". Look at kvscope's log, and restart it."}
	case report.Faulty(status.Findings):
		return verdictOfFault(status.Findings, rows)
	case report.DiscoveryFailure(status) != nil:
		return verdict{cannotTell, "The search for engines gives no answer, so some may be missing.", tally(rows)}
	case len(rows) == 0:
		return verdict{state{unknown, "No engines"}, "kvscope has found no vLLM engine to watch.", report.NoEngineHint}
	default:
		return verdictWithoutFault(rows)
	}
}

func verdictOfFault(findings []model.Finding, rows []engineRow) verdict {
	first := findings[0]
	alike := slices.DeleteFunc(slices.Clone(findings), func(f model.Finding) bool { return f.Kind != first.Kind || f.Severity != first.Severity })
	who := first.Engine
	if names := wording.Distinct(alike, engineOf); len(names) > 1 {
		who = wording.Count(len(names), "engine")
	}
	// Without a cause, this is the meaning of the kind alone.
	meaning, _ := catalogue.Describe(first.Kind, "")
	if slices.ContainsFunc(alike, func(f model.Finding) bool { return f.Cause == catalogue.ReadAfterExpiry }) {
		meaning = "Some answers may be wrong: decode read KV that had been freed" // the kind alone would understate it
	}
	return verdict{stateOfFinding(first), fmt.Sprintf("%s (%s).", strings.TrimSuffix(meaning, "."), who), tally(rows)}
}

func verdictWithoutFault(rows []engineRow) verdict {
	states, tones := map[state]int{}, map[tone]int{}
	for _, row := range rows {
		states[row.State]++
		tones[row.State.Tone]++
	}
	v := verdict{Detail: tally(rows)}
	switch {
	case tones[unknown] > 0:
		v.state, v.Line = cannotTell, fmt.Sprintf("No alert, but KV transfer is not confirmed on %d of %s.", tones[unknown], wording.Count(len(rows), "engine"))
	case states[muted] > 0:
		v.state, v.Line = muted, "There is a fault, but the config file mutes it."
	case states[aggregated] == len(rows):
		v.state, v.Line = state{quiet, "Nothing to judge"}, "No engine here takes part in KV transfer."
	case states[receiving] > 0:
		v.state, v.Line = state{good, "OK"}, "No fault found, and decode has received its KV."
	default:
		v.state, v.Line = state{good, "OK"}, "No fault found on prefill. Whether the KV arrives shows on decode's node."
	}
	return v
}

// tally counts the engines by state.
func tally(rows []engineRow) string {
	if len(rows) == 0 {
		return ""
	}
	var parts []string
	for _, group := range wording.GroupBy(rows, func(r engineRow) state { return r.State }) {
		word := group[0].State.Word
		parts = append(parts, fmt.Sprintf("%d %s%s", len(group), strings.ToLower(word[:1]), word[1:]))
	}
	return wording.Count(len(rows), "engine") + ": " + strings.Join(parts, " · ")
}
