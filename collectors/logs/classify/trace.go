package classify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/model"
)

// This file joins the lines of Python's tracebacks, which interleave with those of other writers.

const (
	// tracePatience is how long a traceback may pause before it is reported as it is.
	tracePatience = 3 * time.Second
	// maxTraces is more than the ranks that share one log.
	maxTraces = 128
	// maxFrameGap is for how many lines after a frame every line is parsed, since an exception may have any name.
	maxFrameGap = 100

	// deciding is what makes a frame worth a place in the transcript.
	deciding = ^(rule.InEngine | rule.InSetUp | rule.InTearDown)
)

// trace is a traceback that is being read. Its failure has no kind until something shows that it is one of ours.
type trace struct {
	failure
	// writer is where its next line is expected from.
	writer unwrap.Source
	passed rule.Scope
	// announced is set if its heading is a failure by itself, and frontEnd if the API server writes it.
	announced, frontEnd bool
	// begun is set by the first line after the heading, and hasFrames by the first frame.
	begun, hasFrames bool
	// wrapper is its last frame, if that is InWrapper.
	wrapper string
	// assertion is the source line of its last frame, if that is one.
	assertion string
	// raised is the class of its exception. It then stays open only for the rest of that exception's text.
	raised string
	heard  time.Time
	// dump is set for a native backtrace.
	dump *backtrace
}

// newTrace begins a trace at a line that has a match, and ends its writer's last.
func (c *Classifier) newTrace(l *line, writer unwrap.Source) *trace {
	c.closeTraces(func(t *trace) bool { return t.writer == writer })
	if len(c.traces) == maxTraces {
		c.closeTrace(c.traces[0])
		c.batch.Skipped.Evicted++
	}
	t := &trace{writer: writer, heard: c.log.Now}
	t.failure, _ = c.failureOf(l)
	c.traces = append(c.traces, t)
	return t
}

func (c *Classifier) openTrace(l *line) *trace {
	t := c.newTrace(l, l.Source)
	t.passed, t.frontEnd = l.match.Scope|l.fate(), l.onlyFrontEnd() && !l.byLogger()
	t.announced = l.is(rule.Heading) && t.Kind != ""
	switch {
	case t.announced && t.Kind == model.HandshakeFailed && t.Cause == model.Undetermined:
		t.passed |= rule.Caught | rule.InHandshake
	case t.announced:
		t.passed |= rule.Caught
	case l.is(rule.Chain):
		t.passed, t.lines = c.fates.Get(l.Source), nil
	case !l.is(rule.Statement):
		t.lines = nil
	}
	return t
}

// extendTrace reads a line of a traceback before its exception.
func (c *Classifier) extendTrace(l *line) {
	if l.isDumpedFrame() {
		return
	}
	c.parseAllUntil = c.log.Lines + maxFrameGap
	var t *trace
	if l.is(rule.Heading, rule.Chain) {
		t = c.openTrace(l)
	} else {
		t = c.resumeTrace(l)
	}
	switch {
	case t.passed.Has(rule.Foreign):
		l.shown = ""
	case l.is(rule.Frame):
		at := c.locate(l)
		if at.Scope.Has(deciding) || t.wrapper != "" {
			l.shown = at.Line
		}
		t.pass(at)
		c.batch.Facts.Circumstances |= at.Program
	case l.is(rule.Statement):
		t.passed |= l.match.Scope
		t.suspect(l.match.Kind, l.match.Cause)
	}
}

// resumeTrace returns the traceback that a line goes on with, or a new one if its start is missing.
func (c *Classifier) resumeTrace(l *line) *trace {
	t := c.traceOf(l.Source, l.is(rule.Traceback))
	if t != nil && t.begun && l.is(rule.Traceback) {
		// Another traceback begins, so this one was cut short.
		c.closeTrace(t)
		t = nil
	}
	if t == nil {
		t = c.openTrace(l)
	}
	if !t.begun {
		t.writer, t.begun, t.DataParallelRank = l.Source, true, cmp.Or(l.Source.Rank, t.DataParallelRank)
	}
	t.heard = c.log.Now
	return t
}

func (t *trace) pass(at rule.Location) {
	t.hasFrames, t.wrapper, t.assertion = true, "", ""
	if at.Scope.Has(rule.InWrapper) {
		t.wrapper = at.Name
	}
	if at.Kind != "" {
		t.suspect(at.Kind, at.Cause)
	}
	// A connector that gathers the workers' results only waited for them, and so meets whatever they died of.
	if at.Scope.Has(rule.InExecutor) {
		t.passed &^= rule.InKVTransfer
	}
	if at.Scope.Has(rule.InKVTransfer) {
		t.frame = at.Name
		// The function by which a connector was entered says what the engine was doing.
		switch outermost := !t.passed.Has(rule.InKVTransfer); {
		case outermost && at.Scope.Has(rule.InSetUp):
			t.passed |= rule.InStartUp
		case outermost && at.Scope.Has(rule.InTearDown):
			t.passed |= rule.InCleanUp
		}
	}
	t.passed |= at.Scope
}

// noteAssertion keeps the only words that an assertion without a message has.
func (t *trace) noteAssertion(message string) {
	if at := strings.Index(message, "assert "); at >= 0 && t.assertion == "" {
		t.assertion = strings.Clone(message[at:])
	}
}

// extendException reports whether the line goes on with the text of an exception. Any other line of its writer ends that.
func (c *Classifier) extendException(l *line, credit credit) bool {
	at := slices.IndexFunc(c.traces, func(t *trace) bool { return t.raised != "" && t.writer == l.Source })
	if at < 0 {
		return false
	}
	t := c.traces[at]
	if l.match != nil || credit != inTraceback {
		c.closeTrace(t)
		return false
	}
	if last := &t.lines[len(t.lines)-1]; len(last.text) < maxQuoteBytes {
		last.text += " " + l.Message
	}
	return true
}

// traceOf returns the open traceback that a line from this source belongs to, or nil.
func (c *Classifier) traceOf(from unwrap.Source, begins bool) *trace {
	var likely *trace
	for _, t := range slices.Backward(c.traces) {
		if t.raised != "" {
			continue
		}
		if t.writer == from {
			return t
		}
		// Processes race to write their tags, so a heading may have none, or another's.
		samePID := agree(t.writer.PID, from.PID) || begins && !t.begun && from.Site != ""
		// Not every formatter repeats the site on each line.
		sameSite := t.writer.Site == from.Site || from.Site == "" && !t.begun
		if likely == nil && t.writer.Origin == from.Origin && samePID && sameSite {
			likely = t
		}
	}
	return likely
}

func (c *Classifier) closeTrace(t *trace) { c.closeTraces(func(open *trace) bool { return open == t }) }

// closeTraces stops waiting for the chosen traces, and counts them as they are.
func (c *Classifier) closeTraces(chosen func(*trace) bool) {
	for _, t := range c.traces {
		if chosen(t) {
			c.conclude(t)
		}
	}
	c.traces = slices.DeleteFunc(c.traces, chosen)
}
