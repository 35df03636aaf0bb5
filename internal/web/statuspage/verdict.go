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
	// quiet is neither good nor bad: muted, idle, over, or no part in KV transfer.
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
	muted           = state{quiet, "Muted"}
	aggregated      = state{quiet, "Aggregated"}
	idle            = state{quiet, "Idle"}
	cannotTell      = state{unknown, "Cannot tell"}
	unreachable     = state{unknown, "Unreachable"}
	unreadable      = state{unknown, "Unreadable"}
	noKVLately      = state{unknown, "No KV lately"}
	failing         = state{unknown, "Transfers failing"}
	otherEndOfFault = state{unknown, "Involved"}
	engineLeft      = state{unknown, "Engine left"}
	blamed          = state{warning, "Blamed"}
	receiving       = state{good, "Receiving KV"}
)

func stateOfFinding(f model.Finding) state {
	switch {
	case f.ClearedAt != nil:
		return state{quiet, "Cleared"}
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
func stateOfEngine(a model.Assessment, findings []model.Finding, lately recency, suspected suspicion) state {
	metrics := a.Engine.Metrics
	switch {
	case report.Faulty(findings):
		return stateOfFinding(findings[0])
	case stateOfUnread(a) != state{}:
		return stateOfUnread(a)
	case suspected.blamed:
		return blamed
	case suspected.Kind != "":
		return otherEndOfFault
	case !metrics.Up() && metrics.Down().Reason == model.ReasonStarting:
		return state{unknown, "Starting"}
	case !metrics.Up(), a.Verdict(model.TransferStopped).Judgement == model.Blind, a.Verdict(model.BlocksStranded).Judgement == model.Blind:
		return cannotTell
	case slices.ContainsFunc(findings, func(f model.Finding) bool { return f.Muted }):
		return muted
	case a.Role == model.RoleAggregated:
		return aggregated
	case lately.fails:
		return failing
	case !lately.handsOver && lately.works:
		return noKVLately
	case !lately.handsOver && metrics.Value.Counters[model.PromptTokens] == 0:
		return state{unknown, "No traffic yet"}
	case a.Intake.Owed && !a.Intake.Confirmed:
		return state{unknown, "Unconfirmed"}
	case !lately.handsOver:
		return idle
	case a.Intake.Owed:
		return receiving
	default:
		return state{good, "No fault"}
	}
}

// verdict is the page's first line, and the smaller one below it.
type verdict struct {
	state
	Line, Detail string
	// Card is the id of what it speaks of.
	Card string
}

func verdictOf(now Moment, rows []engineRow, entries []entry, awaited []departure) verdict {
	status := now.Status
	if status == nil {
		return verdict{state: state{unknown, "No data yet"}, Line: "kvscope has not read its engines yet."}
	}
	v, unread := verdict{Detail: tally(rows)}, unreadOf(status)
	switch {
	case now.Stalled:
		v.state, v.Line = state{unknown, "Stale"}, "kvscope has stopped reading its engines."
		v.Detail = "All below is as of " + wording.Clock(status.Time) + ". Look at kvscope's log, and restart it."
	case report.Faulty(status.Findings):
		v.state, v.Line, v.Card = stateOfFinding(status.Findings[0]), lineOfFault(status.Findings), cardsOf(entries)[findingID(status.Findings[0])]
		if len(unread) > 0 {
			v.Line += " " + lineOfUnread(unread[0])
		}
	case len(unread) > 0:
		v.state, v.Line, v.Card = unread[0].State, lineOfUnread(unread[0])+" A fault there would not be found.", unread[0].ID
	case len(awaited) > 0:
		who := wording.Some(wording.Distinct(awaited, func(gone departure) string { return gone.Engine }))
		v.state, v.Line, v.Card = engineLeft, who+" left while broken, and no engine has been seen to work in its place.", cardsOf(entries)[findingID(awaited[0].Finding)]
	case report.DiscoveryFailure(status) != nil:
		v.state, v.Line = cannotTell, "The search for engines gives no answer, so some may be missing."
	case len(rows) == 0:
		v.state, v.Line, v.Detail = state{unknown, "No engines"}, "kvscope has found no engine to watch.", report.NoEngineHint
	default:
		v.state, v.Line = withoutFault(rows)
	}
	return v
}

func lineOfUnread(unread unreadEngines) string {
	if unread.State == unreachable {
		return "kvscope cannot reach " + unread.Who + "."
	}
	return "kvscope cannot read the metrics of " + unread.Who + "."
}

func lineOfFault(findings []model.Finding) string {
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
	return fmt.Sprintf("%s (%s).", strings.TrimSuffix(meaning, "."), who)
}

func withoutFault(rows []engineRow) (_ state, line string) {
	states, tones := map[state]int{}, map[tone]int{}
	for _, row := range rows {
		states[row.State]++
		tones[row.State.Tone]++
	}
	idleDecode := slices.ContainsFunc(rows, func(row engineRow) bool { return row.State == idle && row.Role != model.RolePrefill })
	switch {
	case tones[unknown] > 0:
		return cannotTell, fmt.Sprintf("No alert, but KV transfer is not confirmed on %d of %s.", tones[unknown], wording.Count(len(rows), "engine"))
	case states[muted] > 0:
		return muted, "There is a fault, but the config file mutes it."
	case states[aggregated] == len(rows):
		return state{quiet, "Nothing to judge"}, "No engine here takes part in KV transfer."
	case states[receiving] > 0:
		return state{good, "OK"}, "No fault found, and decode is receiving its KV."
	case idleDecode || tones[good] == 0:
		return idle, "No fault found, but no hand-over has lately shown that KV transfer works."
	default:
		return state{good, "OK"}, "No fault found on prefill. Whether the KV arrives shows on decode's node."
	}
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
