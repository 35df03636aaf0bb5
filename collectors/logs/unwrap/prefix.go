package unwrap

import (
	"regexp"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// Bounds of one line's parts.
const (
	MaxPrefixBytes  = 400
	MaxMessageBytes = 8 << 10
	maxWrappers     = 12
)

// Parts of the patterns of prefixes.
const (
	LevelPattern = `(?P<level>TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL)`
	ClockPattern = `\d\d:\d\d:\d\d(?:[.,]\d+)?`
	podWord      = `[a-z0-9][a-z0-9.-]*`
)

// Format is what must be known of a program's lines to unwrap them.
type Format struct {
	Loggers []Logger
	// Titles read the name in a process tag, and TitleKeys are where a JSON record has that name.
	Titles    []func(title string) (frontEnd, engine bool, rank string)
	TitleKeys []string
	// Echoes are words after which the program prints a client's text, and Relays
	// those after which it quotes an exception of its own.
	Echoes, Relays []string
}

// Logger is a prefix that the message itself follows.
type Logger struct {
	// Prefix begins with ^. Its groups may be level, clock, site, pid and rank.
	Prefix *regexp.Regexp
	// Landmark is a pattern that finds the prefix behind another that is not known. It has a digit after a colon.
	Landmark string
	// Site is put before the prefix's own site. Level is the level of a logger that prints none.
	Site, Level string
	// MayCarry is set for a prefix that is only a time, which other programs put before the lines that they pass on.
	MayCarry bool
}

// glog is the logger of abseil, and so of NIXL, and of Kubernetes' programs.
var glog = Logger{
	Prefix:   regexp.MustCompile(`^(?P<level>[IWEF])\d{4}(?:\d{4})? ` + ClockPattern + ` +(?P<pid>\d+) (?P<site>[\w.]+:\d+)\]`),
	Landmark: `[IWEF]\d{4}(?:\d{4})? \d\d:\d\d:`,
}

// processTag is what Ray, and engines after its example, put before each line of a process.
var processTag = regexp.MustCompile(`^\((?P<title>[^()=]*)pid=(?P<pid>\d*)(?:, ip=(?P<origin>[^()\s]+))?\)`)

// carriers are the prefixes of programs that pass on the lines of others. They nest in any order.
var carriers = []*regexp.Regexp{
	// Dynamo.
	regexp.MustCompile(`^` + LevelPattern + ` +[a-z_][a-z0-9_]*(?:(?:\.|::)[a-z_<][\w>]*)+: `),
	// Times, and a CRI record behind another prefix.
	regexp.MustCompile(`^\[?(?P<time>\d{4}-\d\d-\d\d[T ]` + ClockPattern + `(?:Z|[+-]\d\d:?\d\d)?)\]?(?:\s|$)(?:std(?:out|err) F )?`),
	// syslog and journalctl.
	regexp.MustCompile(`^[A-Z][a-z]{2} +\d\d? ` + ClockPattern + ` (?P<origin>\S+ [^\s:]+): `),
	regexp.MustCompile(`^(?P<origin>[\w.-]+ [\w.@/-]+\[\d+\]): `),
	// kubectl --prefix and torchrun, Compose, srun --label, stern with and without the namespace.
	regexp.MustCompile(`^\[(?P<origin>[a-z][^\]\s]*)\]:? `),
	regexp.MustCompile(`^(?P<origin>[a-z][\w.-]*) +\| `),
	regexp.MustCompile(`^(?P<origin>\d{1,5}): `),
	regexp.MustCompile(`^(?P<origin>` + podWord + ` ` + podWord + `-` + podWord + `) ` + podWord + ` `),
	regexp.MustCompile(`^(?P<origin>` + podWord + `-` + podWord + ` ` + podWord + `) `),
	// A quotation in Markdown, and logfmt.
	regexp.MustCompile(`^>+`),
	regexp.MustCompile(`^(?:\w+=\S* )+(?:msg|message|log)="`),
}

// Parser knows the formats of some programs. It never changes once it is made.
type Parser struct {
	Format
	// landmark finds a process tag, a JSON record or a logger's prefix.
	landmark *regexp.Regexp
}

// NewParser returns a Parser that knows all the formats.
func NewParser(formats ...Format) *Parser {
	p := &Parser{}
	for _, f := range append(formats, Format{Loggers: []Logger{glog}, TitleKeys: []string{"processName"}}) {
		p.Loggers, p.Titles, p.TitleKeys = append(p.Loggers, f.Loggers...), append(p.Titles, f.Titles...), append(p.TitleKeys, f.TitleKeys...)
		p.Echoes, p.Relays = append(p.Echoes, f.Echoes...), append(p.Relays, f.Relays...)
	}
	landmarks := []string{`\([^()=]*pid=\d+[,)]`, `\{"`}
	for _, logger := range p.Loggers {
		if logger.Landmark != "" {
			landmarks = append(landmarks, logger.Landmark)
		}
	}
	p.landmark = regexp.MustCompile(strings.Join(landmarks, "|"))
	return p
}

// parse calls yield with each message in text. l holds what outer wrappers have said.
func (p *Parser) parse(l Line, text string, wrappersLeft int, yield func(Line)) {
	for row := range strings.SplitSeq(text, "\n") {
		// A progress bar redraws its row after a CR, and another writer may then go on in it.
		// But once a logger or the front end has spoken, a CR is part of the text that it quotes.
		for part := range strings.SplitSeq(row, "\r") {
			ownsRow := p.parseLine(l, part, wrappersLeft, yield)
			if ownsRow {
				break
			}
		}
	}
}

func (p *Parser) parseLine(l Line, text string, wrappersLeft int, yield func(Line)) (ownsRow bool) {
	for isMessage := false; wrappersLeft > 0 && text != "" && !isMessage; wrappersLeft-- {
		text = strings.TrimLeft(text, " \t\ufeff")
		if fields := jsonRecord(text); fields != nil {
			p.parseJSON(l, fields, wrappersLeft-1, yield)
			return true
		}
		text, isMessage = p.cutWrapper(&l, text)
	}
	l.Message = model.WithoutCredentials(trimMessage(text))
	if l.Message != "" {
		yield(l)
	}
	return l.Logged || l.FrontEnd || inException(l.Message)
}

// cutWrapper takes note of the outermost wrapper of text, and returns what is inside it.
func (p *Parser) cutWrapper(l *Line, text string) (inside string, isMessage bool) {
	head := text[:min(len(text), MaxPrefixBytes)]
	if groups := processTag.FindStringSubmatch(head); groups != nil {
		p.setTitle(l, groups[processTag.SubexpIndex("title")])
		return l.cut(processTag, groups, text), false
	}
	l.pastTags = l.FrontEnd
	for _, logger := range p.Loggers {
		groups := logger.Prefix.FindStringSubmatch(head)
		if groups != nil && (!logger.MayCarry || !p.beginsRecord(head[len(groups[0]):])) {
			l.set("level", logger.Level)
			inside = l.cut(logger.Prefix, groups, text)
			l.Source.Site = logger.Site + l.Source.Site
			return inside, true
		}
	}
	for _, prefix := range carriers {
		if groups := prefix.FindStringSubmatch(head); groups != nil {
			return l.cut(prefix, groups, text), false
		}
	}
	if message, ok := parseCSV(text); ok {
		return message, false
	}
	if l.FrontEnd {
		return text, true
	}
	length := p.unknownPrefix(head)
	return text[length:], length == 0
}

// beginsRecord reports whether text begins with a landmark.
func (p *Parser) beginsRecord(text string) bool {
	text = strings.TrimLeft(text, " ")
	if !mayHaveLandmark(text) {
		return false
	}
	at := p.landmark.FindStringIndex(text)
	return at != nil && at[0] == 0
}

// cut takes note of the groups that prefix has matched in text, and returns the rest.
func (l *Line) cut(prefix *regexp.Regexp, groups []string, text string) string {
	for i, name := range prefix.SubexpNames() {
		l.set(name, groups[i])
	}
	return text[len(groups[0]):]
}

func (p *Parser) setTitle(l *Line, title string) {
	for _, read := range p.Titles {
		frontEnd, engine, rank := read(title)
		l.FrontEnd, l.Engine = l.FrontEnd || frontEnd, l.Engine || engine && !l.pastTags
		l.set("rank", rank)
	}
}

// unknownPrefix returns how much of head stands before a landmark that is not quoted.
func (p *Parser) unknownPrefix(head string) int {
	if !mayHaveLandmark(head) {
		return 0
	}
	at := p.landmark.FindStringIndex(head)
	if at == nil {
		return 0
	}
	// An export may put the whole line in quotes, as a field's value.
	if lead := strings.TrimSuffix(head[:at[0]], `"`); p.Quotes(lead) || NamesRequest(lead) || inException(lead) {
		return 0
	}
	return at[0]
}

// mayHaveLandmark spares the lines of a traceback the slow search.
func mayHaveLandmark(head string) bool {
	for i := 1; i < len(head); i++ {
		if head[i-1] == ':' && '0' <= head[i] && head[i] <= '9' {
			return true
		}
	}
	return strings.Contains(head, "pid=") || strings.Contains(head, `{"`)
}

func trimMessage(text string) string {
	text = text[:min(len(text), MaxMessageBytes)]
	// Ray folds the lines of other ranks into this note, and those are not counted anyway.
	if at := strings.LastIndex(text, " [repeated "); at >= 0 && strings.Contains(text[at:], "x across cluster]") {
		text = text[:at]
	}
	// cat -v and syslog spell out the CR at a line's end.
	return strings.TrimSpace(strings.TrimSuffix(strings.TrimSuffix(text, "^M"), "#015"))
}
