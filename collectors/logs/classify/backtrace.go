package classify

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// This file reads the dump of a process that a signal has killed. Its frames have no prefix, come innermost
// first, and are printed in as many forms as there are handlers: UCX's, abseil's, PyTorch's, Python's and gdb's.

var backtraceRules = []rule{
	{match: `Caught signal \d+(?: \((?:Segmentation fault|Aborted|Bus error|Illegal instruction|Floating point exception))?`, level: levelAny, native: true, role: signal},
	{match: `(?:==== )?backtrace \(tid: *\d+\)|(?:!+ )?Segfault encountered|(?:\*\*\* )?Check failure stack trace|terminate called after throwing`, level: levelAny, native: true, role: signal},
	{match: `(?:\*\*\* )?SIG(?:SEGV|ABRT|BUS|ILL|FPE) received at|received signal SIG(?:SEGV|ABRT|BUS|ILL|FPE)`, level: levelAny, native: true, role: signal},
	{match: `Fatal Python error: (?:Segmentation fault|Aborted|Bus error|Illegal instruction|Floating.point exception)`, level: levelAny, native: true, role: signal},
	{match: `(?:(?P<current>Current thread|Stack)|Thread)[^(]*\(most recent call first\)`, level: levelAny, native: true, role: thread},
}

var (
	nativeFrame = regexp.MustCompile(`0x[0-9a-f]{4}|, line \d+, in |\(unknown\)`)
	// libucs is left out: UCX's handler is on top of every backtrace in a process that has loaded it.
	transportLibrary = regexp.MustCompile(`\blib(?:uc[pt]|nixl|plugin_(?:UCX|LIBFABRIC)|fabric)[\w-]*\.so`)
	transportSymbol  = regexp.MustCompile(`(?:^|[\s(])((?:uc[pt]|fi|ofi|efa)_[a-z]\w+|nixl[A-Z][\w:]+|_ZNK?\d+nixl\w+)`)
	// otherUser moves other things than KV over the same transports.
	otherUser     = regexp.MustCompile(`(?i)libnccl|\bnccl[A-Z_]|nvshmem|lib(?:mpi|ucc)\b|deep_ep|nixl_ep`)
	startUpSymbol = regexp.MustCompile(`registerMem|createBackend|ucp_(?:init|mem_map|worker_create)|fi_(?:getinfo|mr_reg)`)
)

// backtrace is a dump that is being read. It is one of ours once its failure has a frame.
type backtrace struct {
	failure
	// named is set once the frame has a function's name.
	named, hasFrames, startUp, ofOtherUser bool
	// idle is set among the frames of a thread that did not crash.
	idle     bool
	lastLine int64
	heard    time.Time
}

// backtraceOf returns the dump that a line from this origin may belong to, or nil.
func (c *Classifier) backtraceOf(origin string) *backtrace {
	at := slices.IndexFunc(c.backtraces, func(b *backtrace) bool { return b.source.origin == origin && c.lines <= b.lastLine+attentionLines })
	if at < 0 {
		return nil
	}
	return c.backtraces[at]
}

func (c *Classifier) openBacktrace(l line, m *match) {
	c.attentiveUntil = c.lines + attentionLines
	// One crash has several headings before its frames.
	if b := c.backtraceOf(l.source.origin); b != nil && !b.hasFrames {
		return
	}
	c.abandonBacktraces(func(b *backtrace) bool { return b.source.origin == l.source.origin || len(c.backtraces) == maxTraces })
	b := &backtrace{failure: failureOf(l, m), lastLine: c.lines, heard: c.now}
	b.transport = c.nearestErrors(l.source.origin)
	c.backtraces = append(c.backtraces, b)
}

// extendBacktrace reports whether the line is part of an open dump. m may be nil.
func (c *Classifier) extendBacktrace(l line, m *match) bool {
	b := c.backtraceOf(l.source.origin)
	if b == nil || l.voice() != plain {
		return false
	}
	l.shown = ""
	switch isFrame := m != nil && m.role == frame; {
	case m != nil && m.role == thread:
		b.idle = m.group("current") == ""
		l.shown = safeMessage(l, m, exception{})
	case c.reading != nil && !b.hasFrames && strings.HasPrefix(l.message, "what():"):
		b.lines = append(b.lines, evidence{wording: wording{exception: "what"}, text: strings.Clone(l.message)})
		return true
	case isFrame && m.group("comma") == "":
		l.shown = b.passPython(c.locate(m))
	case isFrame && strings.HasSuffix(m.group("file"), ".py"):
		return false // another process's traceback
	case (m == nil || isFrame) && nativeFrame.MatchString(l.message):
		l.shown = b.passNative(l.message)
	default:
		return false
	}
	b.hasFrames, b.lastLine, b.heard = true, c.lines, c.now
	c.attentiveUntil = c.lines + attentionLines
	if l.shown != "" {
		c.keep(l)
	}
	return true
}

// passNative notes a frame, and returns what a replay needs of it.
func (b *backtrace) passNative(message string) string {
	if user := otherUser.FindString(message); user != "" {
		b.ofOtherUser = true
		return "0x0000 " + user
	}
	library, symbol := transportLibrary.FindString(message), ""
	if found := transportSymbol.FindStringSubmatch(message); found != nil {
		symbol = found[1]
	}
	if library+symbol == "" {
		return ""
	}
	name := cmp.Or(symbol, library)
	if library != "" && symbol != "" {
		name = symbol + " (" + library + ")"
	}
	// Wheels are stripped, so the innermost frames may have no name.
	if b.frame == "" || !b.named && symbol != "" {
		b.frame, b.named = strings.Clone(name), symbol != ""
	}
	b.startUp = b.startUp || startUpSymbol.MatchString(symbol)
	return "0x0000 " + name
}

// passPython is passNative for a frame of Python's own dump.
func (b *backtrace) passPython(at location) string {
	if b.idle || at.scope == 0 {
		return ""
	}
	if at.scope&inKVTransfer != 0 && b.frame == "" {
		b.frame, b.named = at.name, true
	}
	b.startUp = b.startUp || at.scope&inStartUp != 0
	return at.line
}

// abandonBacktraces stops waiting for more frames of the chosen dumps, and counts those that are ours.
func (c *Classifier) abandonBacktraces(chosen func(*backtrace) bool) {
	c.backtraces = slices.DeleteFunc(c.backtraces, func(b *backtrace) bool {
		switch {
		case !chosen(b):
			return false
		case b.frame != "" && !b.ofOtherUser:
			c.blameCrash(&b.failure, b.startUp)
			c.merge(b.failure, b.heard)
		default:
			c.reading.unjudged(b.lines[0].text, ofException)
			if b.hasFrames { // without any, nothing shows that it was elsewhere
				c.reading.crashed(b.lines[0].text)
			}
		}
		return true
	})
}
