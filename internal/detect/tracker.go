package detect

import (
	"cmp"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Change is what happened to a finding.
type Change string

// Changes. A finding is updated when its cause or severity changes.
const (
	Raised  Change = "raised"
	Updated Change = "updated"
	Cleared Change = "cleared"
)

// Event is one change, with the finding as it then stood.
type Event struct {
	Change  Change
	Finding model.Finding
}

type findingKey struct {
	engine string
	kind   model.Kind
	// cause is set only where the kind is PerCause.
	cause model.Cause
}

type tracked struct {
	finding model.Finding
	// severity is the highest so far, whether or not the finding is muted.
	severity model.Severity
	// causeEvidence is kept for when a later verdict can no longer tell the cause.
	causeEvidence string
	seen          time.Time
}

// hasDwindledTo reports whether only a remark is left of a fault, which must not hold its page or ticket open.
func (t *tracked) hasDwindledTo(verdict model.Verdict) bool {
	return t != nil && t.severity != model.Info && verdict.Judgement == model.Faulty && verdict.Severity == model.Info
}

// leave notes that the engine has gone while the fault stood, which is no recovery.
func (t *tracked) leave() {
	f, note := &t.finding, "The engine was last seen at "+wording.Clock(t.seen)+"."
	f.EngineLeft, f.Evidence = true, append(slices.Clip(f.Evidence), note)
	if f.Unquoted != nil {
		f.Unquoted = append(slices.Clip(f.Unquoted), note)
	}
}

// tracker turns verdicts into findings, one per engine and kind, or cause.
type tracker struct {
	active map[findingKey]*tracked
}

func (t *tracker) update(now time.Time, assessments []model.Assessment) []Event {
	var events []Event
	for _, assessment := range assessments {
		for _, verdict := range assessment.Verdicts {
			for _, part := range t.split(assessment.Engine.Name, verdict) {
				if key := (findingKey{engine: assessment.Engine.Name, kind: part.Kind}); t.active[key].hasDwindledTo(part) {
					events = append(events, t.clear(now, key))
				}
				event, changed := t.apply(now, assessment.Engine, part)
				if changed {
					events = append(events, event)
				}
			}
		}
	}

	var departed []Event
	for key, known := range t.active {
		if now.Sub(known.seen) > detector.GoneAfter {
			known.leave()
			departed = append(departed, t.clear(now, key))
		}
	}
	slices.SortFunc(departed, func(a, b Event) int {
		return cmp.Or(cmp.Compare(a.Finding.Engine, b.Finding.Engine), cmp.Compare(a.Finding.Kind, b.Finding.Kind), cmp.Compare(a.Finding.Cause, b.Finding.Cause))
	})
	return append(events, departed...)
}

// split gives each cause of a PerCause kind its own verdict. One that is no longer listed has ended.
func (t *tracker) split(engine string, verdict model.Verdict) []model.Verdict {
	if !verdict.Kind.PerCause() {
		return []model.Verdict{verdict}
	}
	parts := slices.Clone(verdict.Causes)
	for key := range t.active {
		listed := func(v model.Verdict) bool { return v.Cause == key.cause }
		if key.engine == engine && key.kind == verdict.Kind && !slices.ContainsFunc(parts, listed) {
			parts = append(parts, model.Verdict{Kind: key.kind, Cause: key.cause, Judgement: model.Healthy})
		}
	}
	slices.SortFunc(parts, func(a, b model.Verdict) int { return cmp.Compare(a.Cause, b.Cause) })
	return parts
}

func (t *tracker) apply(now time.Time, engine model.Engine, verdict model.Verdict) (Event, bool) {
	key := findingKey{engine: engine.Name, kind: verdict.Kind}
	if verdict.Kind.PerCause() {
		key.cause = verdict.Cause
	}
	known, change := t.active[key], Updated
	switch {
	case known == nil && verdict.Judgement != model.Faulty:
		return Event{}, false
	case known == nil:
		known, change = &tracked{finding: model.Finding{Engine: engine.Name, Kind: verdict.Kind, RaisedAt: timestamp(now)}}, Raised
		t.active[key] = known
	case verdict.Judgement == model.Healthy:
		return t.clear(now, key), true
	}

	finding := &known.finding
	before := *finding
	if verdict.Judgement == model.Faulty {
		if change == Raised || verdict.Overturns || !tellsLess(verdict.Cause, finding.Cause) {
			finding.Cause, known.causeEvidence = verdict.Cause, verdict.CauseEvidence
			finding.Summary, finding.Remedy = catalogue.DescribeVerdict(&verdict)
		}
		// A setting that proves harmless must not keep its ticket open for the engine's life.
		if verdict.Severity.Compare(known.severity) > 0 || verdict.Kind.PerCause() {
			known.severity = verdict.Severity
		}
		evidence := verdict.Evidence
		if known.causeEvidence != "" {
			evidence = append(slices.Clip(evidence), known.causeEvidence)
		}
		finding.SetEvidence(evidence)
	}
	known.seen, finding.Pool = now, engine.Pool
	finding.Severity, finding.Muted = known.severity, engine.Policy.Muted(finding.Kind, finding.Cause)
	if finding.Muted {
		finding.Severity = model.Info
	}
	return Event{change, *finding}, finding.Cause != before.Cause || finding.Severity != before.Severity
}

// tellsLess reports whether a cause is only what is left of another when a source that showed that one is down.
func tellsLess(cause, than model.Cause) bool {
	vaguestLast := []model.Cause{catalogue.LeaseExpired, model.Undetermined}
	return slices.Index(vaguestLast, cause) > slices.Index(vaguestLast, than)
}

func (t *tracker) clear(now time.Time, key findingKey) Event {
	finding := t.active[key].finding
	finding.ClearedAt = new(timestamp(now))
	delete(t.active, key)
	return Event{Cleared, finding}
}

func (t *tracker) findings() []model.Finding {
	findings := make([]model.Finding, 0, len(t.active))
	for _, known := range t.active {
		findings = append(findings, known.finding)
	}
	model.SortFindings(findings)
	return findings
}

// timestamp drops the zone and what a recording's milliseconds cannot hold.
func timestamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
