package classify

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
)

// This file remembers the transports' errors. An engine learns only that its transport failed, and that
// only that the layer under it did: the reason is in what the lowest of them logged just before.

// How far from a failure an error may be, and how far apart two of one run.
const (
	nearTime            = 10 * time.Second
	nearLines, runLines = 500, 20
)

// errorRun is a run of the transports' errors. Of each layer it has the first, since the later ones follow from that.
type errorRun struct {
	first    map[int]*transportError
	lastLine int64
	heard    time.Time
	// quoted is set once a failure has taken it, so that the next error begins another.
	quoted bool
}

type transportError struct {
	line
	// kept is set once it is in the transcript.
	kept bool
}

var failureWord = regexp.MustCompile(`(?i)fail|error|fatal|unable|cannot|timed? ?out`)

// isTransportError also takes warnings that tell of one: some transports have no higher level, or lower what their caller handles.
func (l *line) isTransportError() bool {
	return l.byTransport() && (l.Level == unwrap.Error || l.Level == unwrap.Warning && failureWord.MatchString(l.Message))
}

// noteTransportError remembers an error for the failure that will follow.
func (c *Classifier) noteTransportError(l *line) {
	c.batch.Facts.Circumstances |= l.site.Shows
	run := c.runWithin(runLines, l.Source.Origin)
	if run == nil || run.quoted {
		run = &errorRun{first: map[int]*transportError{}}
		c.errorRuns.Put(l.Source.Origin, run)
	}
	run.lastLine, run.heard = c.log.Lines, c.log.Now
	if first := run.first[l.site.Layer]; first == nil || first.Level < l.Level {
		e := &transportError{line{Line: l.Line}, l.is(rule.Fault, rule.Aftermath)}
		e.shown, e.Message, e.Status = strings.Clone(l.Message[:min(len(l.Message), maxQuoteBytes)]), "", ""
		run.first[l.site.Layer] = e
	}
}

// runWithin returns the origin's last run of errors, or nil if that is too many lines or too long ago.
func (c *Classifier) runWithin(lines int64, origin string) *errorRun {
	if run := c.errorRuns.Get(origin); run != nil && c.log.Lines <= run.lastLine+lines && c.log.Now.Sub(run.heard) <= nearTime {
		return run
	}
	return nil
}

// nearestErrors returns the transports' errors that are near enough to belong to a failure that is read now.
func (c *Classifier) nearestErrors(origin string) []string {
	return c.take(c.runWithin(nearLines, origin))
}

// take returns the lines of a run, which may be nil, and puts them in the transcript.
func (c *Classifier) take(run *errorRun) (lines []string) {
	if run == nil {
		return nil
	}
	run.quoted = true
	for _, layer := range slices.Sorted(maps.Keys(run.first)) {
		e := run.first[layer]
		if !e.kept {
			c.keep(&e.line)
			e.kept = true
		}
		lines = append(lines, e.shown)
	}
	return lines
}
