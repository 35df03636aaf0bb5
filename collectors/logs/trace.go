package logs

import (
	"cmp"
	"slices"
	"time"
)

const (
	// tracePatience is how long a traceback may pause before it is reported as it is.
	tracePatience = 3 * time.Second
	maxTraces     = 128
)

// trace is a failure that waits for the last line of its traceback.
type trace struct {
	failure
	// writer is where its next line is expected from.
	writer source
	passed scope
	// begun is set by the first line after the heading.
	begun bool
	heard time.Time
}

func (c *Classifier) openTrace(l line, m *match) *trace {
	c.abandonTraces(func(t *trace) bool { return t.writer == l.source })
	if len(c.traces) == maxTraces {
		c.closeTrace(c.traces[0])
		c.batch.Skipped.Evicted++
	}
	t := &trace{failure: failureOf(l, m), writer: l.source, passed: m.scope, heard: c.now}
	if m.group("type") != "" && t.event.Kind == handshake {
		t.passed |= inHandshake
	}
	c.traces = append(c.traces, t)
	return t
}

// extendTrace reads a line from the middle of a traceback, and reports whether it is one of ours.
func (c *Classifier) extendTrace(l line, m *match) bool {
	t := c.traceOf(l.source, m.role == traceback)
	switch {
	case t == nil && m.kind == "":
		return false
	case t == nil:
		t = c.openTrace(l, m)
	case m.role == traceback && t.begun:
		// Another traceback begins, so this one was cut short.
		c.closeTrace(t)
		return true
	case m.kind != "" && t.event.Cause == undetermined:
		t.blame(m.entry)
	}
	if !t.begun {
		t.writer, t.begun = l.source, true
		t.event.DataParallelRank = cmp.Or(l.source.rank, t.event.DataParallelRank)
	}
	t.passed |= m.scope
	t.heard = c.now
	return true
}

// endTrace reports whether the line is the exception that ends an open traceback. m may be nil.
func (c *Classifier) endTrace(l line, m *match) bool {
	if m != nil && m.role != fault && m.role != aftermath {
		return false
	}
	t := c.traceOf(l.source, false)
	if t == nil {
		return false
	}
	exception, class, ok := cutException(l.message)
	if !ok {
		return false
	}
	l.message = exception
	reason := c.table.findEnding(exception, t.passed)
	if m != nil {
		t.readGroups(m)
		if m.role == fault && (reason == nil || m.pattern != nil) {
			reason = m.entry
		}
	}
	if t.rule.role == frame && m != nil {
		t.lines = nil // the exception speaks for itself
	}
	if reason != nil {
		t.blame(reason)
	} else if m == nil && c.transcribe {
		// Nobody knows what an unknown exception quotes.
		l.message = class
	}
	t.show(wording{reason, endOfTrace}, l.message)
	c.keep(l)
	c.closeTrace(t)
	return true
}

// traceOf returns the open traceback that a line from this source belongs to, or nil.
func (c *Classifier) traceOf(from source, begins bool) *trace {
	var likely *trace
	for _, t := range slices.Backward(c.traces) {
		if t.writer == from {
			return t
		}
		// Processes race to write their tags, so a heading may have none, or another's.
		samePID := t.writer.pid == from.pid || t.writer.pid == "" || from.pid == "" || begins && !t.begun && from.site != ""
		// Only vLLM's own formatter repeats the site on each line.
		sameSite := t.writer.site == from.site || from.site == "" && !t.begun
		if likely == nil && t.writer.origin == from.origin && samePID && sameSite {
			likely = t
		}
	}
	return likely
}

func (c *Classifier) closeTrace(t *trace) {
	c.abandonTraces(func(open *trace) bool { return open == t })
}

// abandonTraces stops waiting for the chosen tracebacks, and counts them as they are.
func (c *Classifier) abandonTraces(chosen func(*trace) bool) {
	c.traces = slices.DeleteFunc(c.traces, func(t *trace) bool {
		if !chosen(t) {
			return false
		}
		c.merge(t.failure, t.heard)
		return true
	})
}
