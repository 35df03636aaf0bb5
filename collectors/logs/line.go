package logs

import (
	"cmp"
	"regexp"
	"strings"
	"time"
)

const (
	maxPrefixBytes  = 400
	maxMessageBytes = 8 << 10
	maxWrappers     = 12
)

// line is a message, with what its wrappers said of it.
type line struct {
	message     string
	source      source
	level       level
	time        time.Time
	stderr, old bool
}

// source tells apart the writers whose lines interleave. Any part may be unknown.
type source struct {
	// origin is the pod, container, host or task.
	origin, pid string
	// rank is the data-parallel one.
	rank string
	// site is the file and line that logged it, which every line of a traceback repeats.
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
}

func outer(prefix string) wrapper { return wrapper{regexp.MustCompile("^" + prefix), false} }
func inner(prefix string) wrapper { return wrapper{regexp.MustCompile("^" + prefix), true} }

// wrappers may nest in any order.
var wrappers = []wrapper{
	// vLLM's and Ray's process tags, then the loggers of vLLM, NIXL, UCX and Dynamo.
	outer(`\((?P<title>[^()=]*)pid=(?P<pid>\d*)(?:, ip=(?P<origin>[^()\s]+))?\)`),
	inner(levelName + ` +\d\d-\d\d ` + clock + ` \[?(?P<site>[^\[\]\s]*)\]`),
	inner(`(?P<level>[IWEF])\d{4} ` + clock + ` +(?P<pid>\d+) (?P<site>[\w.]+:\d+)\]`),
	inner(`(?:\[[\d.]+\] )?\[(?P<origin>[\w.-]+):(?P<pid>\d+) *:(?P<site>\w+)[^\]]*\] +(?:[\w.]+:\d+ +)?(?:UCX +(?P<level>[A-Z]+) )?`),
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
var landmark = regexp.MustCompile(`\([^()=]*pid=\d+[,)]|` + levelName + ` +\d\d-\d\d \d\d:|[IWEF]\d{4} \d\d:\d\d:|\[\d{10}\.\d+\] \[|\{"`)

// parseLines calls yield with each message in text. l holds what outer wrappers have said.
func parseLines(l line, text string, wrappersLeft int, yield func(line)) {
	for part := range strings.SplitSeq(strings.ReplaceAll(strings.TrimRight(text, "\r\n"), "\r", "\n"), "\n") {
		if part != "" {
			parseLine(l, part, wrappersLeft, yield)
		}
	}
}

func parseLine(l line, text string, wrappersLeft int, yield func(line)) {
	for ; wrappersLeft > 0; wrappersLeft-- {
		text = strings.TrimLeft(text, " \t\ufeff")
		if records := jsonRecords(text); records != nil {
			parseLines(l, strings.Join(records, "\n"), wrappersLeft-1, yield)
			return
		}
		if message, ok := parseJSON(&l, text); ok {
			parseLines(l, string(appendPlain(nil, []byte(message))), wrappersLeft-1, yield)
			return
		}
		head := text[:min(len(text), maxPrefixBytes)]
		length, innermost := l.readPrefix(head)
		if length == 0 {
			if message, ok := parseCSV(text); ok {
				text = message
				continue
			}
			length = unknownPrefix(head)
		}
		if text = text[length:]; length == 0 || innermost {
			break
		}
	}
	l.message = withoutSecrets(trimMessage(text))
	yield(l)
}

// readPrefix takes note of the known prefix that head begins with, and returns its length.
func (l *line) readPrefix(head string) (length int, innermost bool) {
	for _, w := range wrappers {
		groups := w.prefix.FindStringSubmatch(head)
		if groups == nil {
			continue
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
	switch field {
	case "origin":
		l.source.origin = word(strings.TrimPrefix(l.source.origin+"/"+value, "/"))
	case "pid":
		// Of two tags the last is right: processes write their tag and their text separately.
		l.source.pid = word(value)
	case "title":
		l.source.rank = cmp.Or(rankIn(rankedTitle, value), l.source.rank)
	case "site":
		l.source.site = word(value)
	case "level":
		l.level = parseLevel(value)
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
	at := landmark.FindStringIndex(head)
	if at == nil {
		return 0
	}
	// An export may put the whole line in quotes, as a field's value.
	if lead := strings.TrimSuffix(head[:at[0]], `"`); echoes(lead) || namesRequest(lead) {
		return 0
	}
	return at[0]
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
