// Package report writes findings for people and for programs.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// JSON writes findings in the one form that every command and the API share.
func JSON(w io.Writer, findings []model.Finding) error {
	return writeJSON(w, describeFindings(findings))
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

// Text describes one finding for a terminal.
func Text(f model.Finding) string {
	var text strings.Builder
	severity := strings.ToUpper(string(f.Severity))
	if f.Muted {
		severity = "MUTED"
	}
	fmt.Fprintf(&text, "%s  %s / %s  on %s (pool %s)\n", severity, f.Kind, f.Cause, f.Engine, f.Pool)
	state := "still active"
	if f.ClearedAt != nil {
		state = "cleared " + f.ClearedAt.Sub(f.RaisedAt).Round(time.Second).String() + " later"
	}
	text.WriteString(Wrap("  ", f.Summary))
	text.WriteString(Wrap("  ", fmt.Sprintf("Raised %s UTC, %s.", f.RaisedAt.UTC().Format(time.DateTime), state)))
	for _, evidence := range f.Evidence {
		text.WriteString(Wrap("  - ", evidence))
	}
	text.WriteString(Wrap("  Next: ", f.Remedy))
	return text.String()
}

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

// BlindSpots says which detectors cannot judge an engine, with a line for each reason.
func BlindSpots(assessment model.Assessment) []string {
	var reasons []string
	detectors := map[string][]string{}
	for _, verdict := range assessment.Verdicts {
		if verdict.Judgement != model.Blind {
			continue
		}
		if detectors[verdict.Missing] == nil {
			reasons = append(reasons, verdict.Missing)
		}
		detectors[verdict.Missing] = append(detectors[verdict.Missing], string(verdict.Kind))
	}
	for i, reason := range reasons {
		reasons[i] = strings.Join(detectors[reason], ", ") + " cannot tell: " + reason
	}
	return reasons
}
