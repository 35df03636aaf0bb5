package classify

import (
	"regexp"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file judges a traceback by where it passed and whether it was fatal, so that its words need not be known.

var (
	fatalSite     = regexp.MustCompile(`\bcore\b|executor|worker_base|ray_`)
	connectorSite = regexp.MustCompile(`nixl|connector|^(?:base|pull|push)_(?:worker|scheduler)`)
	// interruptions end a process from outside, wherever it happens to be.
	interruptions = []string{"KeyboardInterrupt", "SystemExit", "GeneratorExit", "asyncio.exceptions.CancelledError"}
)

// fateAt tells by who logs a traceback whether the engine outlives it. A connector logs only what it has caught.
func fateAt(l line) scope {
	switch {
	case l.voice() != python:
		return 0
	case l.level < levelError, connectorSite.MatchString(l.source.site):
		return caught
	case fatalSite.MatchString(l.source.site):
		return fatal
	default:
		return 0
	}
}

func (t *trace) interrupted() bool { return slices.Contains(interruptions, t.raised) }

// suspect takes the failure that a frame stands for, unless the cause is known.
func (t *trace) suspect(kind model.Kind, cause model.Cause) {
	if t.event.Kind == "" || t.event.Cause == undetermined {
		t.event.Kind, t.event.Cause = kind, cause
	}
}

// isOurs reports whether the traceback, which has come to its exception, is about KV transfer. Either match may be nil.
func (t *trace) isOurs(m, ending *match) bool {
	// No client has been heard at start-up. Later, words count only where no frame speaks against them.
	startUp := t.passed&inStartUp != 0 && t.passed&inRequest == 0
	switch {
	case t.passed&afterOther != 0, t.frontEnd && !startUp, t.interrupted():
		return false
	case t.event.Kind != "":
		return true
	case t.passed&inKVTransfer != 0:
		return t.passed&inCleanUp == 0 && (t.passed&caught == 0 || t.passed&inNIXL != 0 || m != nil)
	case m != nil && m.pattern != nil:
		return t.passed&inRequest == 0
	default:
		return (m != nil || ending != nil) && (startUp || t.passed&inExecutor != 0 || !t.hasFrames)
	}
}

// relayed exceptions only pass on that another process has died.
var relayed = regexp.MustCompile(`Worker failed with error|EngineDeadError|Engine core initialization failed|WorkerProc initialization failed`)

// reasonAmong returns the rule that names the cause, or nil. An ending knows where the traceback passed, so it comes
// before a wording; but not before the operator's, and not if all it knows is that the engine was starting.
func (t *trace) reasonAmong(m, ending *match) *entry {
	vague := ending == nil || ending.cause == catalogue.ConnectorRefusedConfig
	switch {
	case m != nil && m.role == fault && (vague || m.pattern != nil):
		return m.entry
	case ending != nil && (!vague || t.event.Kind == ""):
		return ending.entry
	default:
		return nil
	}
}

// disown drops a traceback that is none of ours, and with it whatever its exception goes on to quote.
func (c *Classifier) disown(t *trace, l line, exception string) {
	c.traces = slices.DeleteFunc(c.traces, func(open *trace) bool { return open == t })
	c.reading.unjudged(exception, ofException)
	if t.caughtByLibrary() {
		c.fates.put(t.writer, t.passed&fate)
		return
	}
	if l.voice() == python || t.frontEnd || t.passed&inRequest != 0 {
		c.authors.quotes(l, c.now, c.lines)
	}
	if t.passed&(fatal|inThread|caught|inCleanUp) == fatal && !relayed.MatchString(exception) && !t.interrupted() {
		c.reading.crashed(exception)
	}
	if t.passed&inKVTransfer != 0 && t.passed&afterOther == 0 && !t.frontEnd {
		l.shown = t.raised // without it, a replay would take the frames for a crash that was cut short
		c.keep(l)
	}
	c.fates.put(t.writer, afterOther)
}

// caughtByLibrary reports whether the traceback only leads up to the one that ends its process. Python prints an exception
// from the frame that caught it, so one that never reaches vLLM says nothing of who called the library.
func (t *trace) caughtByLibrary() bool {
	return t.hasFrames && !t.inVLLM && !t.frontEnd && !t.interrupted() && t.passed&(fatal|inRequest|inOutputLoop|inKVTransfer) == fatal
}

// conclude counts a traceback that has ended, or has been cut short.
func (c *Classifier) conclude(t *trace) {
	c.fates.put(t.writer, t.passed&fate)
	ours := t.passed&inKVTransfer != 0 && t.passed&(afterOther|inCleanUp) == 0
	// One that nobody is known to have caught was fatal. But a handshake runs in a thread pool, which catches everything.
	wasFatal := t.passed&caught == 0 && (t.passed&fatal != 0 || t.raised != "" && t.event.Kind != handshake)
	switch vague := t.event.Kind == "" || t.event.Cause == undetermined; {
	case t.frontEnd && t.raised == "":
		return
	case vague && wasFatal && (ours || t.passed&fatal != 0 && t.event.Kind != ""):
		c.blameCrash(&t.failure, t.passed&inStartUp != 0)
	case t.event.Kind != "":
	case ours && t.raised != "":
		t.event.Kind, t.event.Cause, t.aftermath = transfer, undetermined, true
	default:
		return
	}
	if len(t.lines) == 0 {
		t.lines = []evidence{{text: "The traceback is cut short."}}
	}
	c.merge(t.failure, t.heard)
}

func (c *Classifier) blameCrash(f *failure, startUp bool) {
	f.event.Kind, f.event.Cause, f.aftermath = transfer, catalogue.ConnectorCrashed, false
	if startUp {
		f.event.Kind, f.event.Cause = misconfigured, catalogue.ConnectorRefusedConfig
	}
	_, f.event.AfterHandshake = c.failedHandshakes.get(f.source.process())
}

func isCrash(cause model.Cause) bool {
	return cause == catalogue.ConnectorCrashed || cause == catalogue.ConnectorRefusedConfig
}
