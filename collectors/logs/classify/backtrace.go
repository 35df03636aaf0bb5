package classify

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
)

// This file reads the dump of a process that a signal has killed. It is a trace whose frames
// have no prefix, so that only their origin ties them together, and come innermost first.

var nativeFrame = regexp.MustCompile(`0x[0-9a-f]{4}|, line \d+, in |\(unknown\)`)

// backtrace is what only such a trace has.
type backtrace struct {
	// named is set once its frame has a function's name, and idle among the frames of a thread that did not crash.
	named, idle bool
	lastLine    int64
}

// dumpWriter is no line's source, since no site has brackets.
func dumpWriter(origin string) unwrap.Source { return unwrap.Source{Origin: origin, Site: "(dump)"} }

// backtraceOf returns the dump that a line from this origin may belong to, or nil.
func (c *Classifier) backtraceOf(origin string) *trace {
	for _, t := range c.traces {
		if t.dump != nil && t.writer.Origin == origin && c.log.Lines <= t.dump.lastLine+maxFrameGap {
			return t
		}
	}
	return nil
}

func (c *Classifier) openBacktrace(l *line) {
	c.parseAllUntil = c.log.Lines + maxFrameGap
	// One crash has several headings before its frames.
	if t := c.backtraceOf(l.Source.Origin); t == nil || t.hasFrames {
		t = c.newTrace(l, dumpWriter(l.Source.Origin))
		t.begun, t.dump, t.transport = true, &backtrace{lastLine: c.log.Lines}, c.nearestErrors(l.Source.Origin)
	}
}

// isDumpedFrame reports whether the line is a frame of Python's own dump, which has no comma where a traceback has one.
func (l *line) isDumpedFrame() bool { return l.is(rule.Frame) && l.match.Group("comma") == "" }

func (l *line) fitsBacktrace() bool {
	switch {
	case l.byLogger(), l.byTransport():
		return false
	case l.is(rule.Thread), l.isDumpedFrame():
		return true
	case l.is(rule.Frame):
		return !strings.HasSuffix(l.match.Group("file"), ".py") // or it is another process's traceback
	default:
		return l.match == nil && (nativeFrame.MatchString(l.Message) || strings.HasPrefix(l.Message, "what():"))
	}
}

func (c *Classifier) extendBacktrace(t *trace, l *line) {
	switch {
	case strings.HasPrefix(l.Message, "what():"):
		// It is the text of a C++ exception, which only its owner may see.
		if c.pasted() && !t.hasFrames && len(t.lines) < maxEvidence {
			t.lines = append(t.lines, evidence{wording: wording{exception: "what"}, text: strings.Clone(l.Message)})
		}
		return
	case l.is(rule.Thread):
		t.dump.idle, l.shown = l.match.Group("current") == "", c.show(l)
	case l.isDumpedFrame():
		if at := c.locate(l); !t.dump.idle && at.Scope.Has(deciding) {
			l.shown = at.Line
			t.passDumped(at.Scope&(rule.InKVTransfer|rule.InStartUp), at.Name, true)
		}
	default:
		if scope, library, symbol := c.rules.LocateNative(l.Message); library+symbol != "" {
			name := cmp.Or(symbol, library)
			if library != "" && symbol != "" {
				name = symbol + " (" + library + ")"
			}
			l.shown = "0x0000 " + name
			t.passDumped(scope, name, symbol != "")
		}
	}
	t.hasFrames, t.dump.lastLine, t.heard = true, c.log.Lines, c.log.Now
	c.parseAllUntil = c.log.Lines + maxFrameGap
	c.keep(l)
}

// passDumped keeps the innermost frame of KV transfer, and of those the innermost that has a function's name.
func (t *trace) passDumped(scope rule.Scope, name string, named bool) {
	t.passed |= scope
	if scope.Has(rule.InKVTransfer) && (t.frame == "" || named && !t.dump.named) {
		t.frame, t.dump.named = name, named
	}
}

func (c *Classifier) concludeBacktrace(t *trace) {
	if t.frame != "" && !t.passed.Has(rule.Foreign) {
		c.blameCrash(t)
		t.Fatal = true
		c.merge(t.failure, t.heard)
		return
	}
	c.account.unjudged(t.lines[0].text, ofException)
	if t.hasFrames { // without any, nothing shows that it was elsewhere
		c.account.crashed(t.lines[0].text)
	}
}
