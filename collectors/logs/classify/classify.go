package classify

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file decides what one line is, and hands it to the code that reads such lines.

// line is a message, with what the rules make of it.
type line struct {
	unwrap.Line
	site *rule.Site
	// match is nil if no rule knows the writer's own words.
	match  *rule.Match
	raised exception
	// shown is what of the message may be passed on. It is empty if a replay does not need the line.
	shown string
}

// is reports whether the line matches a rule with one of the roles.
func (l *line) is(roles ...rule.Role) bool {
	return l.match != nil && slices.Contains(roles, l.match.Role)
}

// A line that is by neither is standard error's, a router's, or in a format that is not known.
func (l *line) byLogger() bool    { return l.site.Scope.Has(rule.ByLogger) }
func (l *line) byTransport() bool { return l.site.Layer > 0 && !l.byLogger() }

// onlyFrontEnd reports whether the line has the front end's tag and no other.
func (l *line) onlyFrontEnd() bool { return l.FrontEnd && !l.Engine }

func (c *Classifier) classify(unwrapped unwrap.Line) {
	l := &line{Line: unwrapped, site: c.site(unwrapped.Source.Site)}
	if l.Old {
		l.Time = c.log.Now // a replay must meet it when kvscope did, and not days before the first scrape
	}
	t := c.traceOf(l.Source, false)
	c.findOwnWords(l, t != nil && t.begun)
	credit := c.authors.credit(l, &c.log)
	taken := c.extendException(l, credit)
	switch dump := c.backtraceOf(l.Source.Origin); {
	case taken:
	case credit == echoed:
		c.account.passOver(l, false)
		if l.match != nil && l.match.Routine != nil && !l.match.Routine(l.Message, &c.memory) {
			c.account.unjudged(l.Message, ofAnyLine)
		}
	case l.raised.class != "" && t != nil && (credit != ofFrontEnd || t.frontEnd):
		c.endTrace(t, l)
	case l.raised.class != "" && credit == ofFrontEnd:
		c.authors.quotes(l, &c.log)
		c.account.passOver(l, true)
	case credit == believed && dump != nil && l.fitsBacktrace():
		c.extendBacktrace(dump, l)
	case l.match != nil && credit.allows(l):
		c.readKnown(l)
	default:
		if credit == believed && l.isTransportError() {
			c.noteTransportError(l)
		}
		if t != nil && c.pasted() {
			t.noteAssertion(l.Message)
		}
		c.account.passOver(l, credit != inTraceback)
	}
}

func (c *Classifier) site(name string) *rule.Site {
	site := c.sites.Get(name)
	if site == nil {
		known := c.rules.Site(name)
		site = &known
		c.sites.Put(name, site)
	}
	return site
}

// readKnown does what the role of the line's rule asks.
func (c *Classifier) readKnown(l *line) {
	m := l.match
	l.shown = c.show(l)
	c.batch.Facts.Circumstances |= m.Program
	if l.isTransportError() && !l.is(rule.Signal, rule.Harmless) {
		c.noteTransportError(l)
	}
	if c.pasted() {
		c.account.recognised(m.Expand(m.About))
	}
	switch {
	case m.Role.LeadsTraceback():
		c.extendTrace(l)
	case m.Role == rule.Signal:
		c.openBacktrace(l)
	case m.Role == rule.Fact:
		c.learn(l)
	case m.Role == rule.Launch && l.Old:
		// A file that is appended to may hold earlier runs, whose faults have gone with them.
		authors := c.authors // the line itself may be a client's
		c.forget()
		c.authors, c.batch.Facts.Circumstances = authors, m.Program
	case m.Role == rule.Quote:
		c.authors.quotesAtOnce(l)
		return
	case l.is(rule.Launch, rule.Harmless, rule.Thread), m.Role == rule.Router && !c.pasted():
		return
	default:
		c.judge(l)
	}
	c.keep(l)
}

// show returns what may be passed on of a line that a rule knows.
func (c *Classifier) show(l *line) string {
	switch m := l.match; {
	case m.Role == rule.Frame:
		return "" // that depends on where it is
	case !c.pasted() && !l.byTransport():
		return rule.Redact(l.Message, l.raised.start, l.raised.text, m, nil)
	case l.raised.class != "":
		return l.Message[min(l.raised.start, m.Start()):]
	case c.pasted() && (m.Role.LeadsTraceback() || l.is(rule.Signal, rule.Router)):
		return l.Message[m.Start():] // what stands before these is a prefix that is not known
	default:
		return l.Message
	}
}

// judge counts the failure that a line tells of, unless its rule reads it otherwise.
func (c *Classifier) judge(l *line) {
	f, verdict := c.failureOf(l)
	switch key := hashRequest("", f.Request); {
	case f.Request == "":
	case l.is(rule.Expiry):
		c.batch.Skipped.Evicted += c.expired.Put(key, true)
	case l.is(rule.UnexpectedRead) && c.expired.Get(key):
		f.Cause = catalogue.ReadAfterExpiry
	}
	switch verdict {
	case rule.Failed:
		c.merge(f, c.log.Now)
	case rule.Unjudged:
		c.account.unjudged(l.Message, ofAnyLine)
	case rule.Ignored:
		l.shown = ""
	case rule.Noted:
	}
}

// learn notes what an engine says of itself.
func (c *Classifier) learn(l *line) {
	// maxEngines is more than the ranks of one node.
	const maxEngines = 64
	facts, m := &c.batch.Facts, l.match
	if m.Shows != 0 && facts.Circumstances.Has(m.Shows) && m.Read == nil {
		l.shown = ""
		return
	}
	if m.Shows == model.LacksFabricMemory {
		c.noFabricMemory = tidy(l.shown)
	}
	if m.Read != nil {
		m.Read(m, &rule.Failure{}, &c.memory)
	}
	facts.Circumstances |= m.Shows
	facts.CompatHash = cmp.Or(model.CleanLabel(m.Group("hash")), facts.CompatHash)
	facts.Layout = cmp.Or(model.CleanLabel(m.Group("layout")), facts.Layout)
	if id := model.CleanLabel(m.Group("engine")); id != "" && !slices.Contains(facts.EngineIDs, id) {
		facts.EngineIDs = append(facts.EngineIDs, id)
	}
	if address := rule.Name(m.Group("address")); address != "" {
		facts.Addresses = model.AppendNew(slices.Clip(facts.Addresses), maxEngines, address)
	}
	if len(facts.EngineIDs) > maxEngines {
		facts.EngineIDs = slices.Delete(facts.EngineIDs, 0, 1)
		c.batch.Skipped.Evicted++
	}
}

// locate returns what the frame in a line shows.
func (c *Classifier) locate(l *line) rule.Location {
	at := c.frames.Get(l.match.Text())
	if at.Name == "" {
		at = c.rules.Locate(l.match)
		c.frames.Put(strings.Clone(l.match.Text()), at)
	}
	return at
}
