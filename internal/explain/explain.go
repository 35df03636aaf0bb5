// Package explain names the cause of KV-transfer faults in logs that people paste or pipe.
package explain

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/collectors/logs/classify"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Explainer reads logs that tell of one incident, such as prefill's and decode's.
type Explainer struct {
	classifier *classify.Classifier
	faults     []*fault
	skipped    model.LogSkips
	// inputs counts the logs that had any text.
	inputs int
	notes  []string
}

// fault is all the events that share a kind and a cause.
type fault struct {
	model.LogEvent
	// inputs are the names of the logs that show it.
	inputs []string
	peers  []model.LogPeer
	// named is its count in the logs that name its requests.
	named int
	// onBothSides is set if the other side's log has failures of the same requests.
	onBothSides bool
	// onOneSide is set if it takes the other side's log to tell its cause, and none was given.
	onOneSide bool
	// severity depends on the other faults, so it is set as they are sorted.
	severity model.Severity
}

// New returns an Explainer that also knows the operator's patterns.
func New(patterns []model.LogPattern) (*Explainer, error) {
	e := &Explainer{classifier: classify.NewForPaste(builtin.Rules())}
	return e, e.classifier.SetPatterns(patterns)
}

// ErrCutShort marks a log that could be read only in part. That part is explained.
var ErrCutShort = errors.New("it breaks off")

// Read reads one log to its end.
func (e *Explainer) Read(name string, input io.Reader) error {
	reader, err := newLineReader(input)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	lines, note := restore(reader.lines)
	if note != "" {
		e.notes = append(e.notes, model.CleanLabel(name)+" "+note)
	}
	hasText := false
	for line := range lines {
		// No time of arrival is given, so that a log means the same with and without its timestamps.
		e.classifier.Feed([]byte(line), time.Time{})
		hasText = true
	}
	if hasText {
		e.inputs++
	}
	batch := e.classifier.EndPaste()
	e.skipped.Add(batch.Skipped)
	for _, event := range batch.Events {
		// vLLM's speed is divided by the transfers under way, and Mooncake needs no card for NVLink. So neither counts against the transport's own word.
		if (event.Cause == catalogue.LowThroughput || event.Cause == catalogue.TCPFallback) && batch.Facts.ZeroCopy {
			continue
		}
		event.Circumstances |= batch.Facts.Circumstances
		namesRequests := slices.ContainsFunc(batch.Events, func(other model.LogEvent) bool {
			return other.Kind == event.Kind && other.Cause == event.Cause && len(other.Requests) > 0
		})
		e.add(model.CleanLabel(name), event, namesRequests)
	}
	if !errors.Is(reader.err, io.EOF) {
		return fmt.Errorf("%s: %w (%w)", name, ErrCutShort, reader.err)
	}
	return nil
}

func (e *Explainer) add(input string, event model.LogEvent, namesRequests bool) {
	at := slices.IndexFunc(e.faults, func(f *fault) bool { return f.Kind == event.Kind && f.Cause == event.Cause })
	if at < 0 {
		at, e.faults = len(e.faults), append(e.faults, &fault{LogEvent: event})
	} else {
		e.faults[at].Add(event)
	}
	f := e.faults[at]
	if namesRequests {
		f.named += event.Count
	}
	// A log that names none tells of the same failures again, as an engine's stderr does.
	f.Count = cmp.Or(f.named, f.Count)
	if !slices.Contains(f.inputs, input) {
		f.inputs = append(f.inputs, input)
	}
	if event.Peer != (model.LogPeer{}) && !slices.Contains(f.peers, event.Peer) {
		f.peers = append(f.peers, event.Peer)
	}
}

// Findings returns what the logs show, with the root cause first.
func (e *Explainer) Findings() []model.Finding {
	var findings []model.Finding
	for _, f := range e.sorted() {
		summary, remedy := catalogue.DescribeEvent(&f.LogEvent)
		findings = append(findings, model.Finding{
			Engine: f.inputs[0], Kind: f.Kind, Cause: f.Cause, Severity: f.severity,
			Summary: summary, Evidence: slices.Concat(f.details(), f.quotes()), Remedy: remedy, RaisedAt: f.First,
		})
	}
	return findings
}

// Account returns what was recognised, and what could not be judged.
func (e *Explainer) Account() model.LogAccount { return e.classifier.Account() }

// Notes says what was not read, or could not be kept in mind.
func (e *Explainer) Notes() []string {
	notes := slices.Clone(e.notes)
	if e.inputs == 0 {
		notes = append(notes, "the input is empty")
	}
	if n := e.skipped.LongLines; n > 0 {
		notes = append(notes, "only the first 128 KiB were read of "+wording.Count(int(n), "overlong line"))
	}
	if e.skipped.Evicted > 0 {
		notes = append(notes, "there were too many requests or peers to remember them all, so the counts are approximate")
	}
	return notes
}
