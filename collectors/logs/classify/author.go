package classify

import (
	"regexp"
	"strings"
	"time"
)

// This file decides whether a line is believed, by which process and which logging call wrote it.
//
// vLLM puts a client's text into its errors unquoted, line breaks included. The client then chooses whole
// lines, but not what vLLM writes before each: the tag of the process, and the site and time of the call.

// voice is the kind of program that formatted a line.
type voice int

const (
	plain     voice = iota // none that is known: standard error, a router, a custom format
	python                 // vLLM's logger
	transport              // UCX, libfabric or NIXL
)

// Sites that are no file's name begin so.
const (
	ucxSite    = "ucx:"
	loggerSite = "logger:"
)

var (
	nixlSite = regexp.MustCompile(`^(?:nixl|ucx|libfabric|backend_plugin|plugin_manager|mem_section)\w*\.(?:cpp|h):`)
	// frontEndSite tells the API server where it has no tag: before vLLM 0.10.1, or when another process took it.
	frontEndSite = regexp.MustCompile(`entrypoints|renderer|serving|chat_utils|api_server|async_llm|protocol|_parser|processor|preprocess|(?:^|/)logger\.py`)
	// engineSite is where a traceback through a connector is logged.
	engineSite = regexp.MustCompile(`nixl|connector|worker|scheduler|core|executor|runner|ray_`)
	// callSite is one logging call. None is among a file's first lines.
	callSite = regexp.MustCompile(`\.py:\d\d+$`)
)

func (l *line) voice() voice {
	switch site := l.source.site; {
	case site == "":
		return plain
	case strings.Contains(site, ".py"), strings.HasPrefix(site, loggerSite):
		return python
	case strings.HasPrefix(site, ucxSite), site == "libfabric", nixlSite.MatchString(site):
		return transport
	default:
		return plain
	}
}

// tags are what the names of processes before a line say.
type tags struct {
	// Both are set where two processes wrote their tags at once, or one was forked from the other.
	frontEnd, engine bool
	// sealed is set once anything but a tag has followed the front end's: a later tag is its text.
	sealed bool
}

func (t *tags) add(title string) {
	switch {
	case strings.HasPrefix(strings.ToLower(title), "apiserver"):
		t.frontEnd = true
	case !t.sealed && (strings.Contains(title, "EngineCore") || strings.Contains(title, "Worker")):
		t.engine = true
	}
}

func (t *tags) seal() { t.sealed = t.frontEnd }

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

// call is the latest record of one logging call. A call has one wording, so a later line with another is text that it was given.
type call struct {
	clock string
	// first is the rule that its first line matched, if any.
	first *entry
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
	calls recent[source, *call]
	// frontEnds are by origin, and others by origin and pid.
	frontEnds, others map[source]echo
	// untagged is the last of a writer without a tag, as under Dynamo. Its text can pose as any line at all.
	untagged echo
}

const (
	maxWriters = 1 << 10
	// maxEchoLines is how far an exception's text is taken to reach, unless a logger speaks first.
	maxEchoLines = 100
	// oneWrite is how far apart a runtime may stamp the lines of one exception.
	oneWrite = 500 * time.Millisecond
)

func newAuthors() authors {
	return authors{calls: recent[source, *call]{limit: maxWriters}, frontEnds: map[source]echo{}, others: map[source]echo{}}
}

// credit judges the line with this number. m may be nil.
func (a *authors) credit(l line, m *match, now time.Time, number int64) credit {
	if l.tags.frontEnd && a.frontEndEchoes(l, m, now) {
		return echoed
	}
	if e := a.untagged; !e.written.IsZero() && e.stderr == l.stderr && l.stamp.Sub(e.written).Abs() < oneWrite {
		return echoed
	}
	process := l.source.process()
	if e, echoing := a.others[process]; echoing {
		if !l.logged && number <= e.lastLine {
			return echoed
		}
		delete(a.others, process)
	}
	own := believed
	if l.tags.frontEnd && !l.tags.engine || l.voice() == python && !l.tags.engine && frontEndSite.MatchString(l.source.site) {
		own = ofFrontEnd
	}
	if m != nil && m.scope&inOutputLoop != 0 && l.voice() == python {
		own = believed
	}
	if l.voice() != python {
		return own
	}

	var matched *entry
	if m != nil {
		matched = m.entry
	}
	latest, known := a.calls.get(l.source)
	switch goesOn := known && (l.follows || l.clock == latest.clock && callSite.MatchString(l.source.site)); {
	case !goesOn:
		a.calls.put(l.source, &call{clock: l.clock, first: matched, mayTrace: own == believed && mayHeadTraceback(l, m)})
		return own
	case matched != nil && matched == latest.first && (latest.mayTrace || !matched.role.leadsTraceback()):
		return own // the call has logged again within the second
	case latest.mayTrace:
		return inTraceback
	default:
		return echoed
	}
}

// frontEndEchoes reports whether a line with the front end's tag may be the text of one of its exceptions.
func (a *authors) frontEndEchoes(l line, m *match, now time.Time) bool {
	origin, begins := source{origin: l.source.origin}, m != nil && m.role == traceback && !l.logged
	e, echoing := a.frontEnds[origin]
	// A container's runtime stamps a line and names its stream, and no client can forge either.
	if stamped := !l.time.Equal(now); echoing && stamped && l.time.Sub(e.written) >= tracePatience {
		delete(a.frontEnds, origin)
		echoing = false
	}
	switch {
	case !echoing:
		if begins && !l.tags.engine && len(a.frontEnds) < maxWriters {
			a.frontEnds[origin] = echo{heard: now, written: l.time, stderr: l.stderr}
		}
		return false
	case e.stderr && !l.stderr, m != nil && m.role == launched:
		return false
	default:
		return e.raised || begins || l.tags.engine
	}
}

// mayHeadTraceback judges the first line of a record.
func mayHeadTraceback(l line, m *match) bool {
	if m != nil {
		return m.role.leadsTraceback() || m.group("class") != "" // NIXL's exceptions hold only a status
	}
	// A request's id is the client's too.
	return engineSite.MatchString(l.source.site) && !namesRequest(l.message)
}

// quotes notes that the line is an exception whose text, and so the lines after it, may be a client's.
func (a *authors) quotes(l line, now time.Time, number int64) {
	switch latest, known := a.calls.get(l.source); {
	case l.voice() == python && known:
		latest.mayTrace = false
	case l.tags.frontEnd && len(a.frontEnds) < maxWriters:
		a.frontEnds[source{origin: l.source.origin}] = echo{heard: now, written: l.time, stderr: l.stderr, raised: true}
	case len(a.others) < maxWriters:
		a.others[l.source.process()] = echo{heard: now, lastLine: number + maxEchoLines}
		if l.source.pid == "" {
			a.untagged = echo{written: l.stamp, stderr: l.stderr}
		}
	}
}

// expire ends the echoes that are long over: an exception is written at once.
func (a *authors) expire(now time.Time) {
	for _, echoes := range []map[source]echo{a.frontEnds, a.others} {
		for writer, e := range echoes {
			if now.Sub(e.heard) >= tracePatience {
				delete(echoes, writer)
			}
		}
	}
}

// process leaves out what differs between the lines of one process.
func (s source) process() source { return source{origin: s.origin, pid: s.pid} }
