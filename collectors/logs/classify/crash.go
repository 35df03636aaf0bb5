package classify

import (
	"slices"
	"strings"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file judges a traceback by where it passed and whether it was fatal, so that its words need not be known.

// inherited is what a traceback hands on to one that is chained to it.
const inherited = rule.Fatal | rule.InThread | rule.Caught | rule.InCleanUp | rule.InStartUp | rule.Foreign

// fate tells by who logs a traceback whether the engine outlives it. A logger may print no level, so a heading's words overrule that.
func (l *line) fate() rule.Scope {
	switch {
	case !l.byLogger():
		return 0
	case l.Level < unwrap.Error && !l.match.Scope.Has(rule.Fatal), l.site.Scope.Has(rule.Caught):
		return rule.Caught
	default:
		return l.site.Scope & rule.Fatal
	}
}

// outcome is what a traceback's exception did to the engine.
type outcome int

const (
	// untold is where nothing shows who caught it, as in a traceback that was pasted without its heading.
	untold outcome = iota
	// endedNothing is where the engine went on, or was ending anyway.
	endedNothing
	endedThread
	endedProcess
)

func (t *trace) outcome() outcome {
	switch {
	case t.passed.Has(rule.Caught | rule.InCleanUp | rule.Interrupt):
		return endedNothing
	case t.passed.Has(rule.InThread):
		return endedThread
	case t.passed.Has(rule.Fatal):
		return endedProcess
	case t.Kind == model.HandshakeFailed:
		return endedNothing // a handshake runs in a thread pool, which catches everything
	default:
		return untold
	}
}

// suspect takes the failure that a frame stands for, unless the cause is known.
func (t *trace) suspect(kind model.Kind, cause model.Cause) {
	if t.Kind == "" || t.Cause == model.Undetermined {
		t.Kind, t.Cause = kind, cause
	}
}

// endTrace reads the exception that ends a traceback.
func (c *Classifier) endTrace(t *trace, l *line) {
	m, text := l.match, l.Message[l.raised.start:]
	ending, sort := c.rules.Ending(text, t.passed), c.rules.Exception(text)
	if ending == nil && t.passed.Has(rule.InStartUp) && sort.Has(rule.ReasonFollows) {
		return
	}
	if t.wrapper != "" && !t.passed.Has(rule.InKVTransfer) {
		t.passed, t.frame = t.passed|rule.InConnector, t.wrapper
	}
	t.raised, t.passed = strings.Clone(l.raised.class), t.passed|sort
	if !t.isOurs(m, ending) {
		c.disown(t, l, text)
		return
	}

	reason := t.reasonAmong(m, ending)
	if m != nil {
		t.readGroups(m)
	}
	switch {
	case reason != nil:
		t.blame(reason)
	case m != nil && t.Kind == "":
		t.blame(m.Entry)
		t.Aftermath = true
	case m == nil && t.Kind == model.Misconfigured && !sort.Has(rule.TransportError):
		// A call into the transport stands for its failure only if the transport refused it, and not if its Python wrapper broke.
		t.Kind, t.Cause = "", ""
	}
	l.shown = text
	if !c.pasted() {
		l.shown = rule.Redact(l.Message, l.raised.start, l.raised.text, m, ending)
	}
	if !t.announced {
		t.lines = nil // the exception speaks for itself
	}
	if text == "AssertionError" && t.assertion != "" {
		t.lines = append(t.lines, evidence{text: t.assertion})
	}
	t.show(wording{rule: reason, exception: t.raised}, l)
	t.transport = c.nearestErrors(l.Source.Origin)
	c.keep(l)
	// In a pasted log the exception is quoted whole, and its fix may be on its second line.
	if !c.pasted() || !l.byLogger() || reason != nil {
		c.closeTrace(t)
	}
}

// isOurs reports whether the traceback, which has come to its exception, is about KV transfer. Either match may be nil.
func (t *trace) isOurs(m, ending *rule.Match) bool {
	// No client has been heard at start-up. Later, words count only where no frame speaks against them.
	startUp := t.passed.Has(rule.InStartUp) && !t.passed.Has(rule.InRequest)
	switch {
	case t.passed.Has(rule.Foreign | rule.Interrupt), t.frontEnd && !startUp:
		return false
	case t.Kind != "":
		return true
	case t.passed.Has(rule.InKVTransfer):
		return !t.passed.Has(rule.InCleanUp) && (!t.passed.Has(rule.Caught) || t.passed.Has(rule.InTransfer) || m != nil)
	case m != nil && m.Custom:
		return !t.passed.Has(rule.InRequest)
	default:
		return (m != nil || ending != nil) && (startUp || t.passed.Has(rule.InExecutor) || !t.hasFrames)
	}
}

// reasonAmong returns the rule that names the cause, or nil. An ending knows where the traceback passed, so it comes
// before a wording; but not before the operator's, and not if all it knows is that the engine was starting.
func (t *trace) reasonAmong(m, ending *rule.Match) *rule.Entry {
	vague := ending == nil || ending.Cause == catalogue.ConnectorRefusedConfig
	switch {
	case m != nil && m.Role == rule.Fault && (vague || m.Custom):
		return m.Entry
	case ending != nil && (!vague || t.Kind == ""):
		return ending.Entry
	default:
		return nil
	}
}

// disown drops a traceback that is none of ours, and with it whatever its exception goes on to quote.
func (c *Classifier) disown(t *trace, l *line, exception string) {
	c.traces = slices.DeleteFunc(c.traces, func(open *trace) bool { return open == t })
	c.account.unjudged(exception, ofException)
	// Python prints an exception from the frame that caught it. One that never reaches the engine's code
	// says nothing of who called the library, and only leads up to the one that ends the process.
	if t.outcome() >= endedThread && t.hasFrames && !t.frontEnd && !t.passed.Has(rule.InEngine|rule.InRequest|rule.InOutputLoop|rule.InKVTransfer) {
		c.fates.Put(t.writer, t.passed&inherited)
		return
	}
	if l.byLogger() || t.frontEnd || t.passed.Has(rule.InRequest) {
		c.authors.quotes(l, &c.log)
	}
	if t.outcome() == endedProcess && !t.passed.Has(rule.Relayed) {
		c.account.crashed(exception)
	}
	if t.passed.Has(rule.InKVTransfer) && !t.passed.Has(rule.Foreign) && !t.frontEnd {
		l.shown = t.raised // without it, a replay would take the frames for a crash that was cut short
		c.keep(l)
	}
	c.fates.Put(t.writer, rule.Foreign)
}

// conclude counts a trace that has ended, or has been cut short.
func (c *Classifier) conclude(t *trace) {
	if t.dump != nil {
		c.concludeBacktrace(t)
		return
	}
	c.fates.Put(t.writer, t.passed&inherited)
	ours := t.passed.Has(rule.InKVTransfer) && !t.passed.Has(rule.Foreign|rule.InCleanUp)
	outcome := t.outcome()
	// A whole traceback through KV transfer is taken for a crash unless something shows that it was none.
	crashed := outcome >= endedThread && (ours || t.Kind != "") || outcome == untold && ours && t.raised != ""
	switch vague := t.Kind == "" || t.Cause == model.Undetermined; {
	case t.frontEnd && t.raised == "":
		return
	case vague && crashed:
		c.blameCrash(t)
	case t.Kind != "":
	case ours && t.raised != "":
		t.Kind, t.Cause, t.Aftermath = model.TransferFailed, model.Undetermined, true
	default:
		return
	}
	if len(t.lines) == 0 {
		t.lines = []evidence{{text: "The traceback is cut short."}}
	}
	t.Fatal = outcome == endedProcess
	c.merge(t.failure, t.heard)
}

func (c *Classifier) blameCrash(t *trace) {
	t.Kind, t.Cause, t.Aftermath = model.TransferFailed, catalogue.ConnectorCrashed, false
	if t.passed.Has(rule.InStartUp) {
		t.Kind, t.Cause = model.Misconfigured, catalogue.ConnectorRefusedConfig
	}
	t.AfterHandshake = c.failedHandshakes.Get(t.source.Process())
}

func isCrash(cause model.Cause) bool {
	return cause == catalogue.ConnectorCrashed || cause == catalogue.ConnectorRefusedConfig
}
