package statuspage

import (
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// mostOpen is how many faults fit on a screen with their evidence.
const mostOpen = 3

// fault is the findings that differ only in their engine. The oldest stands for all.
type fault struct {
	ID         string
	State      state
	Open       bool
	Who, Pools string
	Lead       findingView
	Others     []findingView
}

// findingView is a fault on one engine.
type findingView struct {
	model.Finding
	ID, Age string
	// Row is the id of the engine's row; empty once it has gone.
	Row string
}

func engineOf(f model.Finding) string { return f.Engine }

func faultID(f model.Finding) string {
	return idOf(f.Kind, f.Cause, stateOfFinding(f).Word, f.Summary, f.Remedy)
}

func faultsOf(status *model.Status) (faults []fault) {
	rows := map[string]string{}
	for _, a := range status.Engines {
		rows[a.Engine.Name] = rowID(a.Engine.Name)
	}
	for i, group := range wording.GroupBy(status.Findings, faultID) {
		id := faultID(group[0])
		var all []findingView
		for _, f := range group {
			all = append(all, findingView{f, idOf(id, f.Engine), wording.Duration(status.Time.Sub(f.RaisedAt)), rows[f.Engine]})
		}
		faults = append(faults, fault{
			ID: id, State: stateOfFinding(group[0]), Open: i < mostOpen && group[0].Severity != model.Info, Lead: all[0], Others: all[1:],
			Who: wording.Some(wording.Distinct(group, engineOf)), Pools: wording.Some(wording.Distinct(group, func(f model.Finding) string { return f.Pool })),
		})
	}
	return faults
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

// clearedFault tells an operator who comes late what the alert was about.
type clearedFault struct {
	Kind             model.Kind
	Cause            model.Cause
	Who, Lasted, Ago string
	At               time.Time
}

// clearedOf gives the latest of each kind and cause first.
func clearedOf(findings []model.Finding, now time.Time) (faults []clearedFault) {
	findings = slices.Clone(findings)
	slices.Reverse(findings)
	for _, group := range wording.GroupBy(findings, func(f model.Finding) string { return idOf(f.Kind, f.Cause) }) {
		f := group[0]
		faults = append(faults, clearedFault{
			f.Kind, f.Cause, wording.Some(wording.Distinct(group, engineOf)),
			wording.Duration(f.ClearedAt.Sub(f.RaisedAt)), wording.Duration(now.Sub(*f.ClearedAt)), *f.ClearedAt,
		})
	}
	return faults
}
