// Package report words findings, and what kvscope cannot see, for people and for programs.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// JSON writes findings in the one form that every command and the API share.
func JSON(w io.Writer, findings []model.Finding) error {
	return writeJSON(w, describeFindings(findings))
}

// JSONWith is JSON with one more key beside the findings.
func JSONWith(w io.Writer, findings []model.Finding, key string, value any) error {
	return writeJSON(w, map[string]any{"findings": describeFindings(findings).Findings, key: value})
}

// Incident is one entry of /api/v1/incidents.
type Incident struct {
	ID       string          `json:"id"`
	Findings []model.Finding `json:"findings"`
	// Recording is the path of its download, which covers the time From to To.
	Recording string    `json:"recording"`
	From      time.Time `json:"from"`
	To        time.Time `json:"to"`
}

// IncidentsJSON writes incidents, with their findings as JSON does.
func IncidentsJSON(w io.Writer, incidents []Incident) error {
	incidents = append([]Incident{}, incidents...)
	for i := range incidents {
		in := &incidents[i]
		in.Findings, in.From, in.To = describeFindings(in.Findings).Findings, in.From.UTC(), in.To.UTC()
	}
	return writeJSON(w, map[string][]Incident{"incidents": incidents})
}

type findingsJSON struct {
	Findings []model.Finding `json:"findings"`
}

func describeFindings(findings []model.Finding) findingsJSON {
	// Scripts get lists, never null, and times in UTC.
	findings = append([]model.Finding{}, findings...)
	for i := range findings {
		f := &findings[i]
		f.Evidence, f.RaisedAt = append([]string{}, f.Evidence...), f.RaisedAt.UTC()
		if f.ClearedAt != nil {
			f.ClearedAt = new(f.ClearedAt.UTC())
		}
	}
	return findingsJSON{findings}
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// Title gives a finding's severity, kind and cause.
func Title(f model.Finding) string {
	severity := strings.ToUpper(string(f.Severity))
	if f.Muted {
		severity = "MUTED"
	}
	return fmt.Sprintf("%s  %s / %s", severity, f.Kind, f.Cause)
}

// Text describes one finding for a terminal.
func Text(f model.Finding) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s  on %s (pool %s)\n", Title(f), f.Engine, f.Pool)
	state := "still active"
	if f.EngineLeft {
		state = "and its engine left before any recovery was seen"
	} else if f.ClearedAt != nil {
		state = "cleared " + f.ClearedAt.Sub(f.RaisedAt).Round(time.Second).String() + " later"
	}
	text.WriteString(Wrap("  ", f.Summary))
	text.WriteString(Wrap("  ", fmt.Sprintf("Raised %s, %s.", wording.Clock(f.RaisedAt), state)))
	for _, evidence := range f.Evidence {
		text.WriteString(Wrap("  - ", evidence))
	}
	text.WriteString(Wrap("  Next: ", f.Remedy))
	return text.String()
}

// lineWidth is where text for a terminal is folded.
const lineWidth = 100

// Wrap folds a paragraph, and indents later lines as far as the first one's lead.
func Wrap(lead, paragraph string) string {
	var text strings.Builder
	line := lead
	for word := range strings.FieldsSeq(paragraph) {
		if len(line) > len(lead) && len(line)+len(word) > lineWidth {
			text.WriteString(strings.TrimRight(line, " ") + "\n")
			line = strings.Repeat(" ", len(lead))
		}
		line += word + " "
	}
	return text.String() + strings.TrimRight(line, " ") + "\n"
}
