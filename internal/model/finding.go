package model

import (
	"cmp"
	"slices"
	"time"
)

// Severity says what to do about a finding.
type Severity string

// Severities: page, queue, or neither.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
	Info     Severity = "info"
)

var severityOrder = []Severity{Info, Warning, Critical}

// Compare orders severities from info to critical.
func (s Severity) Compare(other Severity) int {
	return cmp.Compare(slices.Index(severityOrder, s), slices.Index(severityOrder, other))
}

// Finding is one fault on one engine. Its JSON form is a fixed interface.
type Finding struct {
	Engine    string     `json:"engine"`
	Pool      string     `json:"pool"`
	Kind      Kind       `json:"kind"`
	Cause     Cause      `json:"cause"`
	Severity  Severity   `json:"severity"`
	Summary   string     `json:"summary"`
	Evidence  []string   `json:"evidence"`
	Remedy    string     `json:"remedy"`
	RaisedAt  time.Time  `json:"raised_at"`
	ClearedAt *time.Time `json:"cleared_at"`
	// EngineLeft is set if it ended because its engine was gone. No recovery was seen.
	EngineLeft bool `json:"engine_left,omitempty"`
	// Muted findings have the severity Info.
	Muted bool `json:"muted,omitempty"`
	// Unquoted is Evidence without its request ids and log text; nil if it has none.
	Unquoted []string `json:"-"`
}

// Continues reports whether the finding is a later state of another, which was then active.
func (f Finding) Continues(earlier Finding) bool {
	return earlier.ClearedAt == nil && f.Engine == earlier.Engine && f.Kind == earlier.Kind && (f.Cause == earlier.Cause || !f.Kind.PerCause())
}

// SortFindings orders what needs attention now: active before cleared, and then by gravity.
func SortFindings(findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Or(activeFirst(a, b), ByGravity(a, b)) })
}

// ByGravity puts the most severe first, then causes before their symptoms, then the active, then the oldest.
func ByGravity(a, b Finding) int {
	return cmp.Or(
		b.Severity.Compare(a.Severity),
		a.Kind.Compare(b.Kind),
		activeFirst(a, b),
		a.RaisedAt.Compare(b.RaisedAt),
		cmp.Compare(a.Engine, b.Engine),
		cmp.Compare(a.Cause, b.Cause),
	)
}

func activeFirst(a, b Finding) int {
	cleared := func(f Finding) int {
		if f.ClearedAt != nil {
			return 1
		}
		return 0
	}
	return cleared(a) - cleared(b)
}
