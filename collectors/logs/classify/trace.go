package classify

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// tracePatience is how long a traceback may pause before it is reported as it is.
	tracePatience = 3 * time.Second
	maxTraces     = 128
	// attentionLines is for how many lines after a frame every line is parsed, since an exception may have any name.
	attentionLines = 100
)

// trace is a Python traceback that is being read. Its failure has no kind until something shows that it is one of ours.
type trace struct {
	failure
	// writer is where its next line is expected from.
	writer source
	passed scope
	// announced is set if its heading is a failure by itself, and frontEnd if the API server writes it.
	announced, frontEnd bool
	// begun is set by the first line after the heading, hasFrames by the first frame, and inVLLM by the first in vLLM's own code.
	begun, hasFrames, inVLLM bool
	// glue is its last frame, if that belongs to KV transfer only as the last.
	glue string
	// assertion is the source line of its last frame, if that is one.
	assertion string
	// raised is the class of its exception. It then stays open only for the rest of that exception's text.
	raised string
	heard  time.Time
}

func (c *Classifier) openTrace(l line, m *match) *trace {
	c.abandonTraces(func(t *trace) bool { return t.writer == l.source })
	if len(c.traces) == maxTraces {
		c.closeTrace(c.traces[0])
		c.batch.Skipped.Evicted++
	}
	t := &trace{failure: failureOf(l, m), writer: l.source, passed: m.scope | fateAt(l), heard: c.now}
	t.announced, t.frontEnd = m.role == heading && m.kind != "", l.tags.frontEnd && !l.tags.engine && l.voice() != python
	if t.announced {
		t.passed |= caught
	} else if m.role != statement {
		t.lines = nil
	}
	if m.group("type") != "" && t.event.Kind == handshake {
		t.passed |= inHandshake
	}
	if m.role == chain {
		t.passed, _ = c.fates.get(l.source)
	}
	c.traces = append(c.traces, t)
	return t
}

// extendTrace reads a line from the middle of a traceback, and reports whether a replay needs it.
func (c *Classifier) extendTrace(l *line, m *match) bool {
	c.attentiveUntil = c.lines + attentionLines
	t := c.traceOf(l.source, m.role == traceback)
	if t != nil && m.role == traceback && t.begun {
		// Another traceback begins, so this one was cut short.
		c.closeTrace(t)
		t = nil
	}
	if t == nil {
		t = c.openTrace(*l, m)
	}
	if !t.begun {
		t.writer, t.begun = l.source, true
		t.event.DataParallelRank = cmp.Or(l.source.rank, t.event.DataParallelRank)
	}
	t.heard = c.now
	switch {
	case t.passed&afterOther != 0:
		return false
	case m.role == frame:
		at := c.locate(m)
		l.shown = at.line
		return t.pass(at)
	case m.role == statement:
		t.passed |= m.scope
		t.suspect(m.kind, m.cause)
	}
	return true
}

// pass notes a frame, and reports whether it says anything.
func (t *trace) pass(at location) bool {
	wasGlue := t.glue != ""
	t.hasFrames, t.glue, t.assertion = true, "", ""
	t.inVLLM = t.inVLLM || at.inVLLM
	if at.glue {
		t.glue = at.name
	}
	if at.names != nil {
		t.suspect(at.names.kind, at.names.cause)
	}
	// A connector that gathers the workers' results only waited for them, and so meets whatever they died of.
	if at.scope&inExecutor != 0 {
		t.passed &^= inKVTransfer
	}
	if t.passed&inKVTransfer == 0 {
		t.passed |= at.entered
	}
	if at.scope&inKVTransfer != 0 {
		t.frame = at.name
	}
	t.passed |= at.scope
	return at.scope != 0 || at.glue || wasGlue
}

// noteAssertion keeps the only words that an assertion without a message has.
func (t *trace) noteAssertion(message string) {
	if at := strings.Index(message, "assert "); at >= 0 && t.assertion == "" {
		t.assertion = strings.Clone(message[at:])
	}
}

// endTrace reads the exception that ends a traceback. m may be nil.
func (c *Classifier) endTrace(t *trace, l line, m *match, raised exception) {
	text := l.message[raised.start:]
	ending := c.table.findEnding(text, t.passed)
	if ending == nil && t.passed&inStartUp != 0 && strings.Contains(raised.class, "pydantic") {
		return // the reason is on a later line
	}
	if t.glue != "" && t.passed&inKVTransfer == 0 {
		t.passed, t.frame = t.passed|inConnector, t.glue
	}
	t.raised = strings.Clone(raised.class)
	if !t.isOurs(m, ending) {
		c.disown(t, l, text)
		return
	}

	reason := t.reasonAmong(m, ending)
	if m != nil {
		t.readGroups(m)
	}
	if reason != nil {
		t.blame(reason)
	}
	// A call into NIXL stands for its failure only if NIXL refused it, and not if its Python wrapper broke.
	if t.event.Kind == misconfigured && reason == nil && m == nil && !strings.Contains(t.raised, "nixl") {
		t.event.Kind, t.event.Cause = "", ""
	}
	if t.event.Kind == "" && m != nil {
		t.blame(m.entry)
		t.aftermath = true
	}
	l.shown = text
	if c.reading == nil {
		l.shown = safeException(l.message, raised, m, ending)
	}
	if !t.announced {
		t.lines = nil // the exception speaks for itself
	}
	if text == "AssertionError" && t.assertion != "" {
		t.lines = append(t.lines, evidence{text: t.assertion})
	}
	t.show(wording{rule: reason, exception: t.raised}, l)
	t.transport = c.nearestErrors(l.source.origin)
	c.keep(l)
	// In a pasted log the exception is quoted whole, and its fix may be on its second line.
	if c.reading == nil || l.voice() != python || reason != nil {
		c.closeTrace(t)
	}
}

// extendException reports whether the line goes on with the text of an exception. Any other line of its writer ends that.
func (c *Classifier) extendException(l line, m *match, level credit) bool {
	at := slices.IndexFunc(c.traces, func(t *trace) bool { return t.raised != "" && t.writer == l.source })
	if at < 0 {
		return false
	}
	t := c.traces[at]
	if m != nil || level != inTraceback {
		c.closeTrace(t)
		return false
	}
	if last := &t.lines[len(t.lines)-1]; len(last.text) < maxQuoteBytes {
		last.text += " " + l.message
	}
	return true
}

// traceOf returns the open traceback that a line from this source belongs to, or nil.
func (c *Classifier) traceOf(from source, begins bool) *trace {
	var likely *trace
	for _, t := range slices.Backward(c.traces) {
		if t.raised != "" {
			continue
		}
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
		c.conclude(t)
		return true
	})
}
