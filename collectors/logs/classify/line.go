package classify

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	maxPrefixBytes  = 400
	maxMessageBytes = 8 << 10
	maxWrappers     = 12
)

// line is a message, with what its wrappers said of it.
type line struct {
	message string
	// shown is what of the message may be passed on.
	shown  string
	source source
	level  level
	time   time.Time
	// stamp is the time that a container's runtime gave it, if any.
	stamp time.Time
	// clock is the time as vLLM's logger printed it, which every line of a record repeats.
	clock string
	// status is what a structured record says beside its message of how a request ended.
	status string
	// logged is set behind the prefix of any logger, and follows for the later lines of a JSON record.
	logged, follows bool
	tags            tags
	stderr, old     bool
}

// source tells apart the writers whose lines interleave. Any part may be unknown.
type source struct {
	// origin is the pod, container, host or task.
	origin, pid string
	// rank is the data-parallel one.
	rank string
	// site is the file and line that logged it, which every line of a traceback repeats. For UCX it is the thread.
	site string
}

type level int

// A line that gives no level counts as a warning.
const (
	levelAny level = iota - 1
	levelWarning
	levelError
)

func parseLevel(name string) level {
	switch strings.ToUpper(name) {
	case "TRACE", "DEBUG", "DIAG", "INFO", "I":
		return levelAny
	case "ERROR", "CRITICAL", "FATAL", "E", "F":
		return levelError
	default:
		return levelWarning
	}
}

const (
	levelName = `(?P<level>TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL)`
	clock     = `\d\d:\d\d:\d\d(?:[.,]\d+)?`
	podWord   = `[a-z0-9][a-z0-9.-]*`
)

// wrapper is a prefix that some program puts before a line.
type wrapper struct {
	prefix *regexp.Regexp
	// innermost prefixes are followed by the message itself.
	innermost bool
	// isTag marks the name and pid of a process.
	isTag bool
}

func outer(prefix string) wrapper { return wrapper{prefix: regexp.MustCompile("^" + prefix)} }
func inner(prefix string) wrapper {
	return wrapper{prefix: regexp.MustCompile("^" + prefix), innermost: true}
}

// wrappers may nest in any order.
var wrappers = []wrapper{
	// vLLM's and Ray's process tags, then the loggers of vLLM, NIXL, UCX, libfabric and Dynamo.
	{prefix: regexp.MustCompile(`^\((?P<title>[^()=]*)pid=(?P<pid>\d*)(?:, ip=(?P<origin>[^()\s]+))?\)`), isTag: true},
	inner(levelName + ` +(?P<clock>\d\d-\d\d ` + clock + `) \[?(?P<site>[^\[\]\s]*)\]`),
	inner(`(?P<level>[IWEF])\d{4}(?:\d{4})? ` + clock + ` +(?P<pid>\d+) (?P<site>[\w.]+:\d+)\]`),
	inner(`(?:\[[\d.]+\] )?\[(?P<thread>[\w.-]+:(?P<pid>\d+) *:\w+)[^\]]*\] +(?:[\w.]+:\d+ +)?(?:UCX +(?P<level>[A-Z]+) )?`),
	inner(`(?P<thread>\w+\.c):\d+ +UCX +(?P<level>[A-Z]+) `),
	inner(`(?P<site>libfabric):(?P<pid>\d+):\S*<(?P<level>\w+)>`),
	outer(levelName + ` +[a-z_][a-z0-9_]*(?:(?:\.|::)[a-z_<][\w>]*)+: `),
	// Times, and a CRI record behind another prefix.
	outer(`\[?(?P<time>\d{4}-\d\d-\d\d[T ]` + clock + `(?:Z|[+-]\d\d:?\d\d)?)\]?(?:\s|$)(?:std(?:out|err) F )?`),
	// syslog and journalctl.
	outer(`[A-Z][a-z]{2} +\d\d? ` + clock + ` (?P<origin>\S+ [^\s:]+): `),
	outer(`(?P<origin>[\w.-]+ [\w.@/-]+\[\d+\]): `),
	// kubectl --prefix and torchrun, Compose, srun --label, stern.
	outer(`\[(?P<origin>[a-z][^\]\s]*)\]:? `),
	outer(`(?P<origin>[a-z][\w.-]*) +\| `),
	outer(`(?P<origin>\d{1,5}): `),
	outer(`(?P<origin>` + podWord + ` ` + podWord + `-` + podWord + `) ` + podWord + ` `),
	outer(`(?P<origin>` + podWord + `-` + podWord + ` ` + podWord + `) `),
	// A quotation in Markdown, and logfmt.
	outer(`>+`),
	outer(`(?:\w+=\S* )+(?:msg|message|log)="`),
}

// landmark finds the engine's own prefixes behind one that is not known.
var landmark = regexp.MustCompile(`\([^()=]*pid=\d+[,)]|` + levelName + ` +\d\d-\d\d \d\d:|[IWEF]\d{4} \d\d:\d\d:|\[\d{10}\.\d+\] \[|\[[\w.-]+:\d+ *:\d+:\d+\] |libfabric:\d+:|\{"`)

// parseLines calls yield with each message in text. l holds what outer wrappers have said.
func parseLines(l line, text string, wrappersLeft int, yield func(line)) {
	for row := range strings.SplitSeq(text, "\n") {
		// A progress bar redraws its row after a CR, and another writer may then go on in it.
		// But once a logger or the front end has spoken, a CR is part of the text that it quotes.
		for part := range strings.SplitSeq(row, "\r") {
			if part != "" && parseLine(l, part, wrappersLeft, yield) {
				break
			}
		}
	}
}

// parseLine reports whether the line's writer owns the rest of its row.
func parseLine(l line, text string, wrappersLeft int, yield func(line)) (ownsRow bool) {
	for ; wrappersLeft > 0; wrappersLeft-- {
		text = strings.TrimLeft(text, " \t\ufeff")
		if records := jsonRecords(text); records != nil {
			l.tags.seal()
			parseLines(l, strings.Join(records, "\n"), wrappersLeft-1, yield)
			return true
		}
		if message, ok := parseJSON(&l, text); ok {
			parseRecord(l, string(appendPlain(nil, []byte(message))), wrappersLeft-1, yield)
			return true
		}
		head := text[:min(len(text), maxPrefixBytes)]
		length, innermost := l.readPrefix(head)
		if length == 0 {
			l.tags.seal()
			if message, ok := parseCSV(text); ok {
				text = message
				continue
			}
			if !l.tags.frontEnd {
				length = unknownPrefix(head)
			}
		}
		text = text[length:]
		if length == 0 || innermost {
			break
		}
	}
	l.message = model.WithoutCredentials(trimMessage(text))
	yield(l)
	return l.logged || l.tags.frontEnd || quotesException(l.message)
}

// parseRecord reads the message of a JSON record. A shipper's holds whole lines of the log, but Python's has no more prefixes.
func parseRecord(l line, message string, wrappersLeft int, yield func(line)) {
	if l.voice() != python {
		parseLines(l, message, wrappersLeft, yield)
		return
	}
	for row := range strings.SplitSeq(message, "\n") {
		parseLine(l, row, 0, yield)
		l.follows = true
	}
}

// readPrefix takes note of the known prefix that head begins with, and returns its length.
func (l *line) readPrefix(head string) (length int, innermost bool) {
	for _, w := range wrappers {
		groups := w.prefix.FindStringSubmatch(head)
		if groups == nil {
			continue
		}
		if !w.isTag {
			l.tags.seal()
		}
		for i, name := range w.prefix.SubexpNames() {
			if groups[i] != "" {
				l.set(name, groups[i])
			}
		}
		return len(groups[0]), w.innermost
	}
	return 0, false
}

func (l *line) set(field, value string) {
	// What stands behind the front end's tag may be a client's, and must not move the line to another pod or time.
	if l.tags.frontEnd && (field == "origin" || field == "time") {
		return
	}
	switch field {
	case "origin":
		l.source.origin = word(strings.TrimPrefix(l.source.origin+"/"+value, "/"))
	case "pid":
		// Of two tags the last is right: processes write their tag and their text separately.
		l.source.pid = word(value)
	case "title":
		l.tags.add(value)
		l.source.rank = cmp.Or(rankIn(rankedTitle, value), l.source.rank)
	case "site":
		l.source.site = word(value)
	case "thread":
		l.source.site = ucxSite + word(strings.ReplaceAll(value, " ", ""))
	case "clock":
		l.clock = strings.Clone(value)
	case "level":
		l.level, l.logged = parseLevel(value), true
	case "time":
		if written, ok := parseTime(value); ok {
			l.time = written
		}
	}
}

// word returns a bounded copy of text that can stand between brackets in a transcript.
func word(text string) string {
	const maxBytes = 150
	clean := []byte(text[max(0, len(text)-maxBytes):])
	for i, b := range clean {
		if b <= ' ' || b > '~' || b == '[' || b == ']' || b == '(' || b == ')' {
			clean[i] = '_'
		}
	}
	return string(clean)
}

// parseTime reads a time that has a zone. Any other could be off by hours.
func parseTime(text string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}

// unknownPrefix returns how much of head stands before a landmark.
func unknownPrefix(head string) int {
	if !mayHaveLandmark(head) {
		return 0
	}
	at := landmark.FindStringIndex(head)
	if at == nil {
		return 0
	}
	// An export may put the whole line in quotes, as a field's value.
	if lead := strings.TrimSuffix(head[:at[0]], `"`); echoes(lead) || namesRequest(lead) || quotesException(lead) {
		return 0
	}
	return at[0]
}

// mayHaveLandmark spares the lines of a traceback the search. All landmarks but these three have a digit after a colon.
func mayHaveLandmark(head string) bool {
	for i := 1; i < len(head); i++ {
		if head[i-1] == ':' && '0' <= head[i] && head[i] <= '9' {
			return true
		}
	}
	return strings.Contains(head, "pid=") || strings.Contains(head, `{"`) || strings.Contains(head, "] [")
}

func trimMessage(text string) string {
	text = text[:min(len(text), maxMessageBytes)]
	// Ray folds the lines of other ranks into this note, and those are not counted anyway.
	if at := strings.LastIndex(text, " [repeated "); at >= 0 && strings.Contains(text[at:], "x across cluster]") {
		text = text[:at]
	}
	for _, spelledCR := range []string{"^M", "#015"} {
		text = strings.TrimSuffix(text, spelledCR)
	}
	return strings.TrimSpace(text)
}
