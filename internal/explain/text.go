package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/wording"
)

// Text describes the faults for a terminal: the root cause in full, and what follows from it briefly.
func (e *Explainer) Text() string {
	faults := e.sorted()
	if len(faults) == 0 {
		return nothingFound(e.Account())
	}
	var text strings.Builder
	text.WriteString(faults[0].inFull("Root cause"))
	for i, f := range faults[1:] {
		if !f.isCrash() && slices.ContainsFunc(faults[:i+1], f.followsFrom) {
			fmt.Fprintf(&text, "\nProbably a symptom: %s / %s\n%s", f.Kind, f.Cause, report.Wrap("  ", f.extent()))
		} else {
			text.WriteString("\n" + f.inFull("Also"))
		}
	}
	return text.String() + otherCrashes(e.Account())
}

func (f *fault) inFull(title string) string {
	summary, remedy := catalogue.DescribeEvent(&f.LogEvent)
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s / %s (%s)\n%s", title, f.Kind, f.Cause, f.severity, report.Wrap("  ", summary))
	for _, detail := range f.details() {
		text.WriteString(report.Wrap("  - ", detail))
	}
	return text.String() + quoted(f.quotes()) + report.Wrap("  Next: ", remedy)
}

// quotes are the lines that show it. The transport's come first, as they do in the log.
func (f *fault) quotes() []string {
	others := slices.DeleteFunc(slices.Clone(f.Transport), func(line string) bool { return slices.Contains(f.Lines, line) })
	return append(others, f.Lines...)
}

// extent says how often, where and when.
func (f *fault) extent() string {
	count := wording.Count(f.Count, "time")
	if len(f.Requests) > 0 {
		count = wording.Count(f.Count, "request")
	}
	text := count + " in " + strings.Join(f.inputs, ", ")
	switch first, last := f.First.Format(time.DateTime), f.Last.Format(time.DateTime); {
	case f.First.IsZero():
		return text + "."
	case first == last:
		return fmt.Sprintf("%s, at %s UTC.", text, first)
	default:
		return fmt.Sprintf("%s, from %s to %s UTC.", text, first, last)
	}
}

func (f *fault) details() []string {
	const examples = 3
	details := []string{f.extent()}
	var peers []string
	for _, peer := range f.peers {
		peers = append(peers, peer.String())
	}
	if len(peers) > 0 {
		details = append(details, "Peer: "+some(peers, 2*examples, len(peers)))
	}
	if f.onBothSides {
		details = append(details, "The other side has logged failures of the same requests, so the router did send them to both.")
	}
	if f.onOneSide {
		details = append(details, "A leg that the router lost and a peer that is stuck read the same here. Give the other side's log too.")
	}
	if f.LocalHash != "" {
		details = append(details, "This engine's hash: "+f.LocalHash, "The peer's hash: "+f.RemoteHash)
	}
	if f.Frame != "" {
		details = append(details, "Innermost frame of KV transfer: "+f.Frame)
	}
	if len(f.FailureTypes) > 0 {
		details = append(details, "Failure type: "+strings.Join(f.FailureTypes, ", "))
	}
	switch {
	case f.Cause == catalogue.ReadAfterExpiry:
		details = append(details, "Answers that may be wrong: "+some(f.Requests, len(f.Requests), f.Count))
	case len(f.Requests) > 0:
		details = append(details, "Requests: "+some(f.Requests, examples, f.Count))
	}
	return details
}

// some lists the first few of total names.
func some(names []string, few, total int) string {
	few = min(few, len(names))
	if total > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), total-few)
	}
	return strings.Join(names[:few], ", ")
}

// nothingFound says what the logs did hold, so that it is not taken for health.
func nothingFound(a model.LogAccount) string {
	text := "Nothing found: no line is known to tell of a fault in KV transfer.\n"
	if len(a.Recognised) == 0 {
		text += report.Wrap("  ", "Nothing about KV transfer was recognised, so that says little. Give the whole logs of prefill and decode, from their start.")
	} else {
		text += report.Wrap("  Recognised: ", strings.Join(a.Recognised, "; ")+".")
	}
	if n := a.Unjudged; n > 0 {
		text += "\nNot judged: " + wording.Count(n, "error line") + " that kvscope cannot tie to KV transfer, such as:\n" + quoted(a.Examples)
	}
	return text + otherCrashes(a)
}

// otherCrashes matter beside a finding too: a peer that dies of anything strands blocks and fails transfers.
func otherCrashes(a model.LogAccount) string {
	if len(a.Crashes) == 0 {
		return ""
	}
	return "\nA process crashed outside KV transfer, which may fail its peers' transfers:\n" + quoted(a.Crashes)
}

// quoted does not fold the lines, so that they can be searched for.
func quoted(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("  > " + line + "\n")
	}
	return text.String()
}
