package explain

import (
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/wording"
)

// This file says what the logs held besides their faults, so that "nothing found" is not taken for health.

// Account is that, in its JSON form.
type Account struct {
	Recognised []string `json:"recognised"`
	// UnjudgedErrors counts lines, and Examples are the most telling of them.
	UnjudgedErrors int      `json:"unjudged_errors"`
	Examples       []string `json:"unjudged_examples"`
	OtherCrashes   []string `json:"other_crashes"`
}

// Account returns what was recognised, and what could not be judged.
func (e *Explainer) Account() Account {
	list := func(texts []string) []string { return append([]string{}, texts...) } // scripts get lists, never null
	return Account{list(e.reading.Recognised), e.reading.Unjudged, list(e.reading.Examples), list(e.reading.Crashes)}
}

func (e *Explainer) account(more model.LogReading) {
	const most = 16
	add := func(list *[]string, texts []string) {
		for _, text := range texts {
			if len(*list) < most && !slices.Contains(*list, text) {
				*list = append(*list, text)
			}
		}
	}
	e.reading.Unjudged += more.Unjudged
	add(&e.reading.Recognised, more.Recognised)
	add(&e.reading.Examples, more.Examples)
	add(&e.reading.Crashes, more.Crashes)
}

func (e *Explainer) nothingFound() string {
	text := "Nothing found: no line is known to tell of a fault in KV transfer.\n"
	if len(e.reading.Recognised) == 0 {
		text += report.Wrap("  ", "Nothing about KV transfer was recognised, so that says little. Give the whole logs of prefill and decode, from their start.")
	} else {
		text += report.Wrap("  Recognised: ", strings.Join(e.reading.Recognised, "; ")+".")
	}
	if n := e.reading.Unjudged; n > 0 {
		text += "\nNot judged: " + wording.Count(n, "error line") + " that kvscope cannot tie to KV transfer, such as:\n" + quoted(e.reading.Examples)
	}
	return text + e.otherCrashes()
}

// otherCrashes matter beside a finding too: a peer that dies of anything strands blocks and fails transfers.
func (e *Explainer) otherCrashes() string {
	if len(e.reading.Crashes) == 0 {
		return ""
	}
	return "\nA process crashed outside KV transfer, which may fail its peers' transfers:\n" + quoted(e.reading.Crashes)
}

// quoted does not fold the lines, so that they can be searched for.
func quoted(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("  > " + line + "\n")
	}
	return text.String()
}
