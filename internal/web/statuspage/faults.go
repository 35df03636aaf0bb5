package statuspage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/web/runbooks"
	"github.com/kvscope/kvscope/internal/wording"
)

const (
	// mostOpen is how many faults fit on a screen with their evidence.
	mostOpen = 3
	// Up to mostRecent incidents that have ended within recentFor stay above the engines.
	mostRecent, recentFor = 3, time.Hour

	recentRecording = "api/v1/recent.tar.gz"
)

// entry is an incident, or the findings that belong to none.
type entry struct {
	ID, Title string
	Faults    []fault
	// lead is its most important finding, and ended is zero while one is active.
	lead  model.Finding
	ended time.Time
}

// fault is the findings of an entry that differ only in their engine. The most important stands for all.
type fault struct {
	ID         string
	State      state
	Open       bool
	Who, Pools string
	Lead       findingView
	Others     []findingView
	OtherEnd   otherEnd
	// Runbook and Recording are links, and Ticket is the text to copy. Recording is empty for a client that may not have it.
	Runbook, Recording, Ticket string
}

// findingView is a fault on one engine.
type findingView struct {
	model.Finding
	ID, Span string
	// Row is the id of the engine's row; empty once it has gone.
	Row string
}

func engineOf(f model.Finding) string { return f.Engine }

// findingID stays the same while the finding's cause is refined, and after it has cleared.
func findingID(f model.Finding) string {
	if !f.Kind.PerCause() {
		f.Cause = ""
	}
	return idOf(f.Engine, f.Kind, f.Cause, f.RaisedAt.UnixMilli())
}

// entriesOf returns the active ones by importance, and then the others, the newest first. A finding is in only its newest incident.
func entriesOf(now Moment, node string) (entries []entry) {
	status, listed := now.Status, map[string]bool{}
	add := func(id, recording string, findings []model.Finding) {
		findings = slices.DeleteFunc(slices.Clone(findings), func(f model.Finding) bool { return listed[findingID(f)] })
		for _, f := range findings {
			listed[findingID(f)] = true
		}
		if len(findings) > 0 {
			entries = append(entries, entryOf(id, recording, findings, now, node))
		}
	}
	for _, in := range now.Incidents {
		add(in.ID, "api/v1/incidents/"+in.ID+".tar.gz", in.Findings)
	}
	add("", recentRecording, slices.DeleteFunc(slices.Clone(status.Findings), func(f model.Finding) bool { return f.Severity == model.Info }))
	add("remarks", recentRecording, status.Findings)

	slices.SortStableFunc(entries, func(a, b entry) int {
		if a.rank() != b.rank() || a.isOver() {
			return cmp.Compare(a.rank(), b.rank())
		}
		return cmp.Or(b.lead.Severity.Compare(a.lead.Severity), a.lead.Kind.Compare(b.lead.Kind))
	})
	return entries
}

func (e entry) isOver() bool { return !e.ended.IsZero() }

// IsUrgent reports whether it goes on, and is more than a remark.
func (e entry) IsUrgent() bool { return e.rank() == 0 }

// rank puts a fault that has just cleared above remarks, which may stand for months.
func (e entry) rank() int {
	switch {
	case e.isOver():
		return 1
	case e.lead.Severity == model.Info:
		return 2
	default:
		return 0
	}
}

func entryOf(id, recording string, findings []model.Finding, now Moment, node string) entry {
	status := now.Status
	e := entry{ID: idOf("entry", id), lead: findings[0]}
	began := slices.MinFunc(findings, byRaising).RaisedAt
	if e.lead.ClearedAt != nil {
		e.ended = *slices.MaxFunc(findings, func(a, b model.Finding) int { return a.ClearedAt.Compare(*b.ClearedAt) }).ClearedAt
	}
	switch {
	case e.isOver():
		e.Title = fmt.Sprintf("Incident of %s, ended %s ago", wording.Clock(began), wording.Duration(status.Time.Sub(e.ended)))
	case e.lead.Severity == model.Info:
		e.Title = "Remarks and muted findings"
	default:
		e.Title = "Incident since " + wording.Clock(began)
	}
	for _, alike := range wording.GroupBy(findings, func(f model.Finding) string { return idOf(f.Kind, f.Cause, f.Severity, f.Muted, f.Summary, f.Remedy) }) {
		c := faultOf(alike, recording, status, node)
		if !now.MayDownload {
			c.Recording = ""
		}
		e.Faults = append(e.Faults, c)
	}
	return e
}

func byRaising(a, b model.Finding) int {
	return cmp.Or(a.RaisedAt.Compare(b.RaisedAt), cmp.Compare(a.Engine, b.Engine))
}

func faultOf(findings []model.Finding, recording string, status *model.Status, node string) fault {
	var all []findingView
	for _, f := range findings {
		view := findingView{Finding: f, ID: findingID(f) + "-evidence", Span: spanOf(f, status.Time)}
		if slices.ContainsFunc(status.Engines, func(a model.Assessment) bool { return a.Engine.Name == f.Engine }) {
			view.Row = rowID(f.Engine)
		}
		all = append(all, view)
	}
	lead := findings[0]
	c := fault{
		ID: findingID(slices.MinFunc(findings, byRaising)), State: stateOfFinding(lead), Lead: all[0], Others: all[1:],
		Who: wording.Some(wording.Distinct(findings, engineOf)), Pools: wording.Some(wording.Distinct(findings, func(f model.Finding) string { return f.Pool })),
		Runbook: "runbooks#" + runbooks.Anchor(lead.Kind, lead.Cause), Recording: recording,
	}
	if lead.ClearedAt == nil {
		c.OtherEnd = otherEndOf(lead, status)
	} else if slices.ContainsFunc(findings, func(f model.Finding) bool { return f.EngineLeft }) {
		c.State = engineLeft
	}
	c.Ticket = ticketOf(c, node)
	return c
}

func spanOf(f model.Finding, now time.Time) string {
	switch {
	case f.ClearedAt == nil:
		return "for " + wording.Duration(now.Sub(f.RaisedAt))
	case f.EngineLeft:
		return "its engine left, and no recovery was seen"
	default:
		return fmt.Sprintf("cleared at %s after %s", timeOfDay(*f.ClearedAt), wording.Duration(f.ClearedAt.Sub(f.RaisedAt)))
	}
}

func timeOfDay(t time.Time) string { return t.UTC().Format(time.TimeOnly) + " UTC" }

// ticketOf is a fault in plain text, for someone who cannot see the page.
func ticketOf(c fault, node string) string {
	text := report.Text(c.Lead.Finding)
	if len(c.Others) > 0 {
		text += report.Wrap("  The same on: ", strings.Join(wording.Distinct(c.Others, func(v findingView) string { return v.Engine }), ", "))
	}
	if len(c.OtherEnd.Engines) > 0 {
		text += report.Wrap("  At the other end: ", strings.Join(c.OtherEnd.Engines, ", "))
	}
	return text + fmt.Sprintf("  From the kvscope on %s. Runbook: /%s Recording: /%s\n", cmp.Or(node, "this node"), c.Runbook, c.Recording)
}

// arrangeEntries keeps the page's top for what is going on or has just ended, and opens the first faults there.
// Beside one that goes on, those that have cleared stay shut.
func arrangeEntries(entries []entry, now time.Time) (current, earlier []entry) {
	var recent, opened int
	urgent := len(entries) > 0 && entries[0].IsUrgent()
	for _, e := range entries {
		if e.isOver() {
			recent++
		}
		if e.isOver() && (recent > mostRecent || now.Sub(e.ended) > recentFor) {
			earlier = append(earlier, e)
			continue
		}
		for i := range e.Faults {
			lead := e.Faults[i].Lead
			if opened < mostOpen && lead.Severity != model.Info && (lead.ClearedAt == nil || !urgent) {
				e.Faults[i].Open, opened = true, opened+1
			}
		}
		current = append(current, e)
	}
	return current, earlier
}

// cardsOf gives the id of the card that has a finding, by the finding's.
func cardsOf(entries []entry) map[string]string {
	cards := map[string]string{}
	for _, e := range entries {
		for _, c := range e.Faults {
			for _, view := range append([]findingView{c.Lead}, c.Others...) {
				cards[findingID(view.Finding)] = c.ID
			}
		}
	}
	return cards
}

// textPart is a part of a remedy: prose, or a command that the catalogue has in backquotes.
type textPart struct {
	Text string
	Code bool
}

func splitCode(text string) (parts []textPart) {
	if strings.Count(text, "`")%2 == 1 {
		return []textPart{{Text: text}}
	}
	for i, part := range strings.Split(text, "`") {
		parts = append(parts, textPart{part, i%2 == 1})
	}
	return parts
}
