package classify

import (
	"time"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
)

// This file decides whether a line is believed, by which process and which logging call wrote it.
//
// An engine puts a client's text into its errors unquoted, line breaks included. The client then chooses whole
// lines, but not what the engine writes before each: the tag of the process, and the site and time of the call.

// credit is how far a line is believed.
type credit int

const (
	// echoed lines may be a client's from their first byte.
	echoed credit = iota
	// ofFrontEnd lines begin with the API server's own words, but that process moves no KV.
	ofFrontEnd
	// inTraceback lines go on with a record, and can be nothing but its traceback.
	inTraceback
	believed
)

// allows reports whether a line with this credit can be what its rule says.
func (c credit) allows(l *line) bool {
	switch m := l.match; c {
	case ofFrontEnd:
		// It dies of a bad setting on standard error.
		return m.Custom || !l.Logged && m.Role.LeadsTraceback() && m.Kind == ""
	case inTraceback:
		return m.Custom || m.Role != rule.Heading && m.Role.LeadsTraceback() || l.raised.class != ""
	default:
		return c == believed
	}
}

// call is the latest record of one logging call. A call has one wording, so a later line with another is text that it was given.
type call struct {
	clock string
	// first is the rule that its first line matched, if any.
	first *rule.Entry
	// mayTrace is set while a traceback may follow.
	mayTrace bool
}

// echo is a traceback on standard error whose exception may quote a client. Nothing marks where that text ends.
type echo struct {
	heard, written time.Time
	stderr         bool
	// raised is set once its exception has been seen. One with an odd name may have passed unseen.
	raised bool
	// lastLine bounds it for a writer that also tells of KV transfer.
	lastLine int64
}

// authors remembers what each writer is in the middle of.
type authors struct {
	calls rule.Recent[unwrap.Source, *call]
	// frontEnds are by origin, and others by process.
	frontEnds rule.Recent[string, *echo]
	others    rule.Recent[unwrap.Source, *echo]
	// untagged is the last of a writer without a tag, as under Dynamo. Its text can pose as any line at all.
	untagged echo
	// reach is how far apart the stamps of its lines may be.
	reach time.Duration
	// flushed is when the log had last been read to its end.
	flushed time.Time
}

const (
	// maxEchoLines is how far an exception's text is taken to reach, unless a logger speaks first.
	maxEchoLines = 100
	// oneWrite is how far apart a runtime may stamp the lines of one exception.
	oneWrite = 500 * time.Millisecond
	// oneMessage is the same for a short message. Every cancellation logs one, so a longer span would hide real failures.
	oneMessage = 20 * time.Millisecond
)

// credit judges the latest line of the log.
func (a *authors) credit(l *line, log *unwrap.Log) credit {
	m := l.match
	inEcho := l.FrontEnd && a.frontEndEchoes(l, log.Now) || a.othersEcho(l, log.Lines)
	if inEcho {
		return echoed
	}
	own := believed
	fromFrontEnd := l.onlyFrontEnd() || l.byLogger() && !l.Engine && l.site.Scope.Has(rule.ByFrontEnd)
	if expected := m != nil && m.FrontEnd != nil && (!l.byLogger() || m.FrontEnd.MatchString(l.Source.Site)); fromFrontEnd && !expected {
		own = ofFrontEnd
	}
	if !l.byLogger() {
		return own
	}

	var matched *rule.Entry
	if m != nil {
		matched = m.Entry
	}
	latest := a.calls.Get(l.Source)
	switch goesOn := latest != nil && (l.Follows || l.Clock == latest.clock && l.site.Scope.Has(rule.ByOneCall)); {
	case !goesOn:
		a.calls.Put(l.Source, &call{clock: l.Clock, first: matched, mayTrace: own == believed && l.mayHeadTraceback()})
		return own
	case matched != nil && matched == latest.first && (latest.mayTrace || !matched.Role.LeadsTraceback()):
		return own // the call has logged again within the second
	case latest.mayTrace:
		return inTraceback
	default:
		return echoed
	}
}

// isOpen reports whether an echo, which may be nil, may go on. An exception is written at once, so a pause ends it.
func (a *authors) isOpen(e *echo) bool { return e != nil && a.flushed.Sub(e.heard) < tracePatience }

// frontEndEchoes reports whether a line with the front end's tag may be the text of one of its exceptions, and notes where one begins.
func (a *authors) frontEndEchoes(l *line, now time.Time) bool {
	e, begins := a.frontEnds.Get(l.Source.Origin), l.is(rule.Traceback) && !l.Logged
	// A container's runtime stamps a line and names its stream, and no client can forge either.
	switch stamped := !l.Time.Equal(now); {
	case !a.isOpen(e), stamped && l.Time.Sub(e.written) >= tracePatience:
		e = nil
		if begins && !l.Engine {
			e = &echo{heard: now, written: l.Time, stderr: l.Stderr}
		}
		a.frontEnds.Put(l.Source.Origin, e)
		return false
	case e.stderr && !l.Stderr, l.is(rule.Launch):
		return false
	default:
		return e.raised || begins || l.Engine
	}
}

// othersEcho reports the same for the other writers, and notes where their text ends.
func (a *authors) othersEcho(l *line, number int64) bool {
	if e := a.untagged; !e.written.IsZero() && e.stderr == l.Stderr && l.Stamp.Sub(e.written).Abs() < a.reach {
		return true
	}
	e := a.others.Get(l.Source.Process())
	if e != nil && l.Logged {
		e.lastLine = 0
	}
	return a.isOpen(e) && number <= e.lastLine
}

// mayHeadTraceback judges the first line of a record.
func (l *line) mayHeadTraceback() bool {
	if m := l.match; m != nil {
		return m.Role.LeadsTraceback() || m.Group("class") != "" // a transport's exception, which holds only a status
	}
	// A request's id is the client's too.
	return l.site.Scope.Has(rule.ByWorker) && !unwrap.NamesRequest(l.Message)
}

// quotes notes that the latest line is an exception whose text, and so the lines after it, may be a client's.
func (a *authors) quotes(l *line, log *unwrap.Log) {
	switch latest := a.calls.Get(l.Source); {
	case latest != nil:
		latest.mayTrace = false
	case l.FrontEnd:
		a.frontEnds.Put(l.Source.Origin, &echo{heard: log.Now, written: l.Time, stderr: l.Stderr, raised: true})
	default:
		a.others.Put(l.Source.Process(), &echo{heard: log.Now, lastLine: log.Lines + maxEchoLines})
		if l.Source.PID == "" {
			a.untagged, a.reach = echo{written: l.Stamp, stderr: l.Stderr}, oneWrite
		}
	}
}

// quotesAtOnce notes that the lines written together with this one may be a client's. Only a runtime's stamps show which those are.
func (a *authors) quotesAtOnce(l *line) {
	a.untagged, a.reach = echo{written: l.Stamp, stderr: l.Stderr}, oneMessage
}
