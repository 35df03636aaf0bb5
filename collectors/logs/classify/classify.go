package classify

import (
	"regexp"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
)

// This file decides what one line is, and hands it to the code that reads such lines.

func (c *Classifier) classify(l line) {
	if l.message == "" {
		return
	}
	if l.old {
		l.time = c.now // a replay must meet it when kvscope did, and not days before the first page
	}
	t := c.traceOf(l.source, false)
	var raised exception
	if l.voice() != transport {
		raised = findException(l, t != nil && t.begun)
	}
	m := c.table.find(l, raised)
	if m != nil && m.spans[0] < raised.start && m.pattern == nil {
		raised = exception{} // a line that is known only mentions one
	}
	credit := c.authors.credit(l, m, c.now, c.lines)
	switch {
	case c.extendException(l, m, credit):
	case credit == echoed:
		c.passOver(l, raised, false)
		if m != nil && m.role == figures && !readInterval(l.message).healthy() {
			c.reading.unjudged(l.message, ofAnyLine)
		}
	case raised.class != "" && t != nil && (credit != ofFrontEnd || t.frontEnd):
		c.endTrace(t, l, m, raised)
	case credit == ofFrontEnd && raised.class != "":
		c.authors.quotes(l, c.now, c.lines)
		c.passOver(l, raised, true)
	case credit == believed && c.extendBacktrace(l, m):
	case m != nil && m.counts(l, credit, raised):
		c.readKnown(l, m, raised)
	default:
		if credit == believed && isTransportError(l) {
			c.noteTransportError(l, false)
		}
		if t != nil && c.reading != nil {
			t.noteAssertion(l.message)
		}
		c.passOver(l, raised, credit != inTraceback)
	}
}

// counts reports whether a line with so much credit can be what the rule says.
func (m *match) counts(l line, level credit, raised exception) bool {
	switch level {
	case ofFrontEnd:
		// It logs the engine's figures, and dies of a bad setting on standard error.
		ownFigures := m.role == figures && (l.voice() != python || strings.Contains(l.source.site, "metrics") || strings.Contains(l.source.site, "loggers.py"))
		return ownFigures || m.role == launched || m.pattern != nil || !l.logged && m.role.leadsTraceback() && m.kind == ""
	case inTraceback:
		return m.role > heading && m.role.leadsTraceback() || raised.class != "" || m.pattern != nil
	default:
		return true
	}
}

// passOver accounts for a line that is no event. A record counts by its first line, and by its exception.
func (c *Classifier) passOver(l line, raised exception, beginsRecord bool) {
	switch {
	case c.reading == nil:
	case raised.class != "" && (beginsRecord || l.level == levelError):
		c.reading.unjudged(l.message[raised.start:], ofException)
	case beginsRecord && isTransportError(l):
		c.reading.unjudged(l.message, ofTransport)
	case beginsRecord && (l.level == levelError || !l.logged && saysError.MatchString(l.message)):
		c.reading.unjudged(l.message, ofAnyLine)
	}
}

// saysError stands in for the level where the logger is not known, or there is none.
var saysError = regexp.MustCompile(`\b(?:ERROR|FATAL|CRITICAL)[\]: ]|\berror: `)

func (c *Classifier) readKnown(l line, m *match, raised exception) {
	switch {
	case m.role == frame:
	case c.reading == nil:
		l.shown = safeMessage(l, m, raised)
	case raised.class != "":
		l.shown = l.message[min(raised.start, m.spans[0]):]
	case m.role.leadsTraceback(), m.role == signal, m.role == router:
		l.shown = l.message[m.spans[0]:] // what stands before these is a prefix that is not known
	default:
		l.shown = l.message
	}
	if isTransportError(l) && m.role != signal {
		c.noteTransportError(l, m.role == fault || m.role == aftermath)
	}
	c.reading.recognised(m.about)
	if c.act(&l, m) {
		c.keep(l)
	}
}

// act does what the rule's role asks, and reports whether a replay needs the line.
func (c *Classifier) act(l *line, m *match) bool {
	switch m.role {
	case fault:
		c.merge(failureOf(*l, m), c.now)
	case aftermath:
		// The scheduler says the same of a cache that cannot be read.
		if only, _ := c.onlyCaches.get(l.source.origin); only && m.scope == inScheduler {
			c.reading.unjudged(l.message, ofAnyLine)
			return false
		}
		c.merge(failureOf(*l, m), c.now)
	case heading, chain:
		c.attentiveUntil = c.lines + attentionLines
		return c.openTrace(*l, m).passed&afterOther == 0
	case traceback, statement:
		return c.extendTrace(l, m)
	case frame:
		return m.group("comma") != "" && c.extendTrace(l, m)
	case signal:
		c.openBacktrace(*l, m)
	case expiry, unrecognized:
		c.merge(c.correlate(failureOf(*l, m)), c.now)
	case tableTitle:
		c.batch.Skipped.Evicted += c.titles.put(l.source, tidy(m.group("operation")))
	case tableRow:
		return c.readTableRow(*l, m)
	case lanes:
		return c.readLanes(*l, m)
	case figures:
		return c.readFigures(*l, m)
	case router:
		return c.readRouterLine(*l, m)
	case fact:
		return c.learn(*l, m)
	case launched:
		// A file that is appended to may hold earlier runs, whose faults have gone with them.
		if l.old {
			authors := c.authors // the line itself may be a client's
			c.forget()
			c.authors = authors
		}
		return l.old
	default:
		return false
	}
	return true
}

// correlate remembers an expiry, and recognises a read that comes after one.
func (c *Classifier) correlate(f failure) failure {
	if f.request == "" {
		return f
	}
	key := hashRequest("", f.request)
	if f.rule.role == expiry {
		c.batch.Skipped.Evicted += c.expired.put(key, struct{}{})
	} else if _, expired := c.expired.get(key); expired {
		f.event.Cause = catalogue.ReadAfterExpiry
	}
	return f
}
