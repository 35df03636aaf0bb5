package canary

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/nixlprobe"
)

// Findings returns what the rounds found, in the form that all commands share. The engine is the target.
func Findings(results ...model.ProbeResult) (findings []model.Finding) {
	for _, r := range results {
		if f, failed := r.Outcome.Failure(); failed && f.Kind != "" {
			findings = append(findings, model.Finding{
				Engine: r.Target, Kind: f.Kind, Cause: model.Cause(r.Outcome), Severity: model.Critical, Summary: f.Meaning + ".",
				Evidence: append([]string{evidence(r)}, r.Output...), Remedy: f.Remedy, RaisedAt: r.Time,
			})
		}
		if slow, found := gpuOverTCP(r); found {
			findings = append(findings, slow)
		}
	}
	model.SortFindings(findings)
	return findings
}

func evidence(r model.ProbeResult) string { return fmt.Sprintf("In %s: %s.", r.Stage, r.Detail) }

// gpuOverTCP judges only GPU memory: for the host's, TCP may be all that there is.
func gpuOverTCP(r model.ProbeResult) (finding model.Finding, found bool) {
	gpu := string(nixlprobe.GPU)
	if r.Initiator.Memory != gpu || r.Responder.Memory != gpu {
		return finding, false
	}
	// Only the longest descriptors count, since short ones may rightly go with the messages.
	var longest int64
	for _, t := range r.Transfers {
		longest = max(longest, t.Bytes/t.Descriptors)
	}
	i := slices.IndexFunc(r.Transfers, func(t model.ProbeTransfer) bool {
		return t.Bytes/t.Descriptors == longest && strings.Contains(","+t.Transport, ",tcp/")
	})
	if i < 0 {
		return finding, false
	}
	t := r.Transfers[i]
	_, remedy := catalogue.Describe(model.TransportDegraded, catalogue.TCPFallback)
	return model.Finding{
		Engine: r.Target, Kind: model.TransportDegraded, Cause: catalogue.TCPFallback, Severity: model.Warning, Remedy: remedy, RaisedAt: r.Time,
		Summary:  "GPU memory arrives intact, but over TCP.",
		Evidence: []string{fmt.Sprintf("A %s of %s went over %s, at %s.", t.Operation, formatSize(t.Bytes), t.Transport, formatSpeed(t.BytesPerSecond))},
	}, true
}

// Untested returns an error if a round could not be run, and so says nothing of the fabric.
func Untested(results []model.ProbeResult) error {
	for _, r := range results {
		if f, failed := r.Outcome.Failure(); failed && f.Kind == "" {
			return fmt.Errorf("could not probe %s: %s", r.Target, r.Detail)
		}
	}
	return nil
}

// JSON writes the findings, and the rounds behind them.
func JSON(w io.Writer, results []model.ProbeResult) error {
	return report.JSONWith(w, Findings(results...), "rounds", results)
}

// Text describes a round for a terminal.
func Text(r model.ProbeResult) string {
	var text strings.Builder
	switch {
	case r.Check == model.ProbeSideChannel:
		fmt.Fprintf(&text, "Side channel %s\n", r.Target)
	case r.Target == Self:
		text.WriteString("NIXL between two processes here\n")
	default:
		fmt.Fprintf(&text, "NIXL to %s\n", r.Target)
	}
	writeMeasurements(&text, r)

	slow, isSlow := gpuOverTCP(r)
	if isSlow {
		text.WriteString(report.Wrap("WARNING  ", slow.Summary+" "+slow.Evidence[0]) + report.Wrap("  Next: ", slow.Remedy))
	}
	switch f, failed := r.Outcome.Failure(); {
	case failed:
		verdict := "FAILED"
		if f.Kind == "" {
			verdict = "NOT TESTED"
		}
		fmt.Fprintf(&text, "%s  %s  %s\n", verdict, r.Outcome, explain(&failure{r.Outcome, evidence(r), r.Output}))
	case r.Check == model.ProbeSideChannel:
		text.WriteString("OK  A ZeroMQ ROUTER answers. It was sent no message.\n")
	case !isSlow:
		text.WriteString("OK  Every byte and every notification arrived.\n")
	}
	return text.String()
}

func writeMeasurements(w io.Writer, r model.ProbeResult) {
	for i, agent := range []model.ProbeAgent{r.Initiator, r.Responder} {
		if agent.Library != "" {
			fmt.Fprintf(w, "  %s  %s memory, %s\n", []string{"Initiator", "Responder"}[i], agent.Memory, agent.Library)
		}
	}
	if r.HandshakeSeconds > 0 {
		fmt.Fprintf(w, "  Handshake  %s\n", formatSeconds(r.HandshakeSeconds))
	}
	if len(r.Transfers) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\nOperation\tSize\tDescriptors\tMedian\tSpeed\t  Transport")
	for _, t := range r.Transfers {
		transport := "unknown"
		if t.Transport != "" {
			transport = fmt.Sprintf("%s (%s)", t.Transport, t.Protocol)
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t  %s\n", t.Operation, formatSize(t.Bytes), t.Descriptors, formatSeconds(t.Seconds), formatSpeed(t.BytesPerSecond), transport)
	}
	fmt.Fprintln(table)
	_ = table.Flush()
}

// explain gives a failure with its meaning, NIXL's own words, and the next step.
func explain(f *failure) string {
	described, _ := f.Outcome.Failure()
	var text strings.Builder
	text.WriteString(described.Meaning + ".\n" + report.Wrap("  ", f.Detail))
	for _, line := range f.Output {
		fmt.Fprintf(&text, "  | %s\n", model.CleanText(line, maxLineBytes))
	}
	return text.String() + strings.TrimSuffix(report.Wrap("  Next: ", described.Remedy), "\n")
}

func formatSize(bytes int64) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for len(units) > 1 && bytes >= 1024 && bytes%1024 == 0 {
		bytes, units = bytes/1024, units[1:]
	}
	return fmt.Sprint(bytes, " ", units[0])
}

func formatSeconds(seconds float64) string { return fmt.Sprintf("%.3f ms", seconds*1e3) }

func formatSpeed(bytesPerSecond float64) string { return fmt.Sprintf("%.1f MB/s", bytesPerSecond/1e6) }
