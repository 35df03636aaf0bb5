package verify

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
)

// Hop is a part of the way that KV takes.
type Hop string

// Hops.
const (
	HopPrefill   Hop = "prefill"
	HopRouter    Hop = "router"
	HopHandshake Hop = "handshake"
	HopTransfer  Hop = "transfer"
)

// Verdicts.
const (
	Passed       = "passed"
	Failed       = "failed"
	Inconclusive = "inconclusive"
)

// Result is what a verification showed.
type Result struct {
	Findings []model.Finding
	// Hops are the broken ones, where they could be named.
	Hops []Hop
	// Proofs are the checks that passed, and Doubts those that could not tell.
	Proofs, Doubts, Notes []string
}

// Verdict is Passed only if every check could tell.
func (r *Result) Verdict() string {
	switch {
	case len(r.Findings) > 0:
		return Failed
	case len(r.Doubts) > 0 || len(r.Proofs) == 0:
		return Inconclusive
	default:
		return Passed
	}
}

// JSON writes the result for a program.
func (r *Result) JSON(w io.Writer) error {
	return report.JSONWith(w, r.Findings, "verification", struct {
		Verdict string   `json:"verdict"`
		Hops    []Hop    `json:"broken_hops"`
		Proofs  []string `json:"proofs"`
		Doubts  []string `json:"doubts"`
		Notes   []string `json:"notes"`
	}{r.Verdict(), append([]Hop{}, r.Hops...), append([]string{}, r.Proofs...), append([]string{}, r.Doubts...), append([]string{}, r.Notes...)})
}

// Print writes the result for a terminal.
func (r *Result) Print(w io.Writer) {
	list := func(lead string, lines []string) {
		for _, line := range lines {
			fmt.Fprint(w, report.Wrap(lead, line))
		}
	}
	list("ok    ", r.Proofs)
	list("?     ", r.Doubts)
	list("note  ", r.Notes)
	for _, f := range r.Findings {
		fmt.Fprint(w, "\n", report.Text(f))
	}
	fmt.Fprint(w, "\n", strings.ToUpper(r.Verdict()))
	for _, hop := range r.Hops {
		fmt.Fprint(w, ", broken hop: ", hop)
	}
	fmt.Fprintln(w)
}

// fault is a finding before it has an engine.
type fault struct {
	hop   Hop
	kind  model.Kind
	cause model.Cause
}

// find raises a finding, or adds the evidence to the engine's finding of that kind.
func (r *run) find(e engine, f fault, evidence ...string) {
	if f.hop != "" {
		addOnce(&r.result.Hops, f.hop)
	}
	i := slices.IndexFunc(r.result.Findings, func(known model.Finding) bool { return known.Engine == e.name && known.Kind == f.kind })
	if i < 0 {
		i = len(r.result.Findings)
		finding := model.Finding{Engine: e.name, Pool: model.CleanLabel(r.Model), Kind: f.kind, Cause: f.cause, Severity: model.Critical, RaisedAt: time.Now()}
		if f.kind == model.TransferPartial || f.kind == model.BlocksStranded {
			finding.Severity = model.Warning
		}
		finding.Summary, finding.Remedy = catalogue.DescribeVerdict(&model.Verdict{Kind: f.kind, Cause: f.cause, Circumstances: r.shows})
		r.result.Findings = append(r.result.Findings, finding)
	}
	for _, line := range evidence {
		if line != "" {
			addOnce(&r.result.Findings[i].Evidence, line)
		}
	}
}

func (r *run) prove(format string, args ...any) {
	addOnce(&r.result.Proofs, fmt.Sprintf(format, args...))
}

func (r *run) doubt(format string, args ...any) {
	addOnce(&r.result.Doubts, fmt.Sprintf(format, args...))
}

func (r *run) note(format string, args ...any) {
	addOnce(&r.result.Notes, fmt.Sprintf(format, args...))
}

func (r *run) notePinned() {
	r.note("Prefill may hold the blocks of the requests that failed until their lease ends (30 s; 480 s over Mooncake, and up to vLLM 0.20). Only decode can release them sooner.")
}

func addOnce[T comparable](list *[]T, item T) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}
