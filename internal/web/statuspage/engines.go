package statuspage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/wording"
)

const (
	// mostRows is how many engines are shown before the rest are folded away by pool.
	mostRows = 8
	// recentSteps are those over which a row's rates are taken: long enough to be steady, short enough to show a stop.
	recentSteps = 3
)

type engineRow struct {
	ID, Name, Pool, Model, Version string
	Role                           model.Role
	Route                          *model.Route
	Path                           string
	State                          state
	// Note says why it has that state, and Card is the id of the finding that it speaks of.
	Note, Card string
	// Blind names the detectors that cannot tell.
	Blind   string
	Numbers []number
	Charts  []chart
	Ticks   []tick
}

// number has no Value if it is not known.
type number struct{ Name, Value string }

var pathNames = map[model.Path]string{
	model.PathNVLink: "NVLink", model.PathPCIe: "PCIe", model.PathRDMA: "RDMA", model.PathTCP: "TCP", model.PathSharedMemory: "shared memory",
}

func pathOf(a model.Assessment) string {
	switch {
	case a.Route != nil && pathNames[a.Route.Path] != "" && a.Verdict(model.TransferStopped).Judgement == model.Faulty:
		return "last path " + pathNames[a.Route.Path]
	case a.Route != nil && pathNames[a.Route.Path] != "":
		return "path " + pathNames[a.Route.Path]
	case a.Role == model.RoleAggregated:
		return "no KV path"
	case a.Route == nil && a.Role == model.RolePrefill:
		return "path: see decode"
	default:
		return "path not known"
	}
}

func rowID(engine string) string { return idOf("engine", engine) }

// rowsOf gives the worst first.
func rowsOf(status *model.Status, h *history, entries []entry) (rows []engineRow) {
	s, marks, cards, suspicions := h.span(), marksOf(entries), cardsOf(entries), involved(status)
	ticks := ticksOf(s)
	findings := map[string][]model.Finding{}
	for _, f := range status.Findings {
		findings[f.Engine] = append(findings[f.Engine], f)
	}
	for _, a := range status.Engines {
		e, t, lately, suspected := a.Engine, h.trackOf(a.Engine.Name), h.recency(a), suspicions[a.Engine.Name]
		row := engineRow{
			ID: rowID(e.Name), Name: e.Name, Pool: e.Pool, Model: e.Model, Version: versionOf(e), Role: cmp.Or(a.Role, model.RoleUnknown),
			Route: a.Route, Path: pathOf(a), State: stateOfEngine(a, findings[e.Name], lately, suspected),
			Numbers: numbersOf(a, t.tokens, h.latest.Add(-recentSteps*h.step), lately), Charts: chartsOf(a, t, marks[e.Name], s), Ticks: ticks,
		}
		switch own := findings[e.Name]; {
		case report.Faulty(own):
			row.Note, row.Card = fmt.Sprintf("%s / %s", own[0].Kind, own[0].Cause), cards[findingID(own[0])]
		case row.State == blamed || row.State == otherEndOfFault:
			row.Note, row.Card = fmt.Sprintf("%s on %s", suspected.Kind, suspected.Engine), cards[findingID(suspected.Finding)]
		case (row.State == idle || row.State == noKVLately || row.State == failing) && !lately.last.IsZero():
			row.Note = "The last hand-over was " + wording.Duration(status.Time.Sub(lately.last)) + " ago."
		}
		var blind []string
		for _, verdict := range a.Verdicts {
			if verdict.Judgement == model.Blind {
				blind = append(blind, string(verdict.Kind))
			}
		}
		row.Blind = wording.Some(blind)
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b engineRow) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Name, b.Name))
	})
	return rows
}

func versionOf(e model.Engine) string {
	if e.Version == "" {
		return ""
	}
	return strings.TrimSpace(e.Metrics.Value.Adapter + " " + e.Version)
}

func chartsOf(a model.Assessment, t *track, marks []mark, s span) []chart {
	marks = slices.Clip(marks)
	for _, at := range t.restarts {
		marks = append(marks, mark{at, "restart", "the engine restarted"})
	}
	// Computed tokens are drawn as a fault, but on prefill they are the normal work.
	computed := "computed"
	if a.Role == model.RolePrefill {
		computed = "prefilled"
	}
	tokens := []series{{"external", "external KV"}, {"cached", "local cache hit"}, {computed, computed}, {"unsplit", "source unknown"}}
	charts := []chart{chartOf("Prompt tokens a second", tokens, t.tokens, marks, s)}
	if mayHold(a) || slices.ContainsFunc(t.held, func(p sample) bool { return p.values.sum() > 0 }) {
		charts = append(charts, chartOf("Requests held for decode", []series{{"overdue", "overdue"}, {"held", "held"}}, t.held, marks, s))
	}
	return charts
}

func mayHold(a model.Assessment) bool {
	return a.Role != model.RoleAggregated && a.Role != model.RoleDecode
}

// rank puts an engine that takes no part in KV transfer last.
func (r engineRow) rank() tone {
	switch r.State {
	case aggregated:
		return good + 1
	case idle:
		return good // or rows would trade places with each lull
	default:
		return r.State.Tone
	}
}

func numbersOf(a model.Assessment, tokens []sample, since time.Time, lately recency) []number {
	var rate, share, running, waiting, cache, held string
	if metrics := a.Engine.Metrics; metrics.Up() {
		rate, share = ratesOf(tokens, since)
		if rate == "0" {
			share = whyNoTokens(a, lately)
		}
		gauges := metrics.Value.Gauges
		if n, known := gauges[model.RunningRequests]; known {
			running = wording.Short(n)
		}
		if n, known := gauges[model.WaitingRequests]; known {
			waiting = wording.Short(n)
		}
		if usage, known := gauges[model.CacheUsage]; known {
			cache = wording.Percent(usage) + " full"
		}
	}
	entries, overdue, known := report.Held(a.Engine)
	if known {
		held = fmt.Sprint(entries)
		if overdue > 0 {
			held += fmt.Sprintf(", %d overdue", overdue)
		}
		if entries > 0 && len(a.Holdings) > 0 {
			oldest := slices.MaxFunc(a.Holdings, func(a, b model.Holding) int { return cmp.Compare(a.OldestAge, b.OldestAge) })
			held += ", oldest " + wording.Duration(oldest.OldestAge)
		}
	}
	numbers := []number{{"Prompt tok/s", rate}, {"Running", running}, {"Waiting", waiting}, {"KV cache", cache}}
	if a.Role != model.RolePrefill && a.Role != model.RoleAggregated {
		numbers = slices.Insert(numbers, 0, number{"External KV", share})
	}
	if mayHold(a) || known && entries > 0 {
		numbers = append(numbers, number{"Held", held})
	}
	return numbers
}

// whyNoTokens tells an idle decode from one whose requests never get as far as their first token.
func whyNoTokens(a model.Assessment, lately recency) string {
	faulty := func(kind model.Kind) bool { return a.Verdict(kind).Judgement == model.Faulty }
	switch {
	case lately.fails:
		return "none: transfers fail"
	case lately.works || faulty(model.EngineHung):
		return "none: requests wait"
	case faulty(model.TransferFailed) || faulty(model.HandshakeFailed):
		return "none since it failed"
	default:
		return "idle"
	}
}

// ratesOf gives the prompt tokens a second, and the share of them that came from outside the engine.
func ratesOf(tokens []sample, since time.Time) (rate, share string) {
	var seconds, all, external, unsplit float64
	for _, p := range tokens {
		if took := p.to.Sub(p.from).Seconds(); p.to.After(since) {
			seconds, all = seconds+took, all+took*p.values.sum()
			external, unsplit = external+took*p.values[0], unsplit+p.values[len(tokenSeries)-1]
		}
	}
	switch {
	case seconds == 0:
		return "", ""
	case all == 0:
		return "0", ""
	case unsplit > 0:
		return wording.Short(all / seconds), ""
	default:
		return wording.Short(all / seconds), wording.Percent(external/all) + " of tokens"
	}
}

// engineList keeps a large node short: the engines that need attention, and then the others by pool.
type engineList struct {
	Shown  []engineRow
	Folded []foldedPool
}

type foldedPool struct {
	ID, Name, Tally string
	// Worst is the state of its first row.
	Worst state
	Rows  []engineRow
}

func arrange(rows []engineRow) engineList {
	if len(rows) <= mostRows {
		return engineList{Shown: rows}
	}
	shown := 0
	for shown < mostRows && rows[shown].State.Tone <= unknown {
		shown++
	}
	list := engineList{Shown: rows[:shown]}
	for _, pool := range wording.GroupBy(rows[shown:], func(r engineRow) string { return r.Pool }) {
		list.Folded = append(list.Folded, foldedPool{idOf("pool", pool[0].Pool), pool[0].Pool, tally(pool), pool[0].State, pool})
	}
	return list
}
