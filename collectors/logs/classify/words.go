package classify

import (
	"regexp"
	"strings"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
)

// This file tells, within one line, the writer's own words from those that it quotes.

// exception is the line that ends a traceback.
type exception struct {
	class string
	// start is where the class begins in the message, and text where its own words do.
	start, text int
}

// namedException is known by its name, also behind an unknown prefix, and as a repr.
var namedException = regexp.MustCompile(`(?:^|[\s\a|:\]=+>])((?:\w+\.)*(?:\w*Error|\w*Exception|zmq\.error\.\w+))(?::\s|:?$|\(+['"])`)

// findOwnWords gives a line its exception, and the first rule that matches its writer's own words.
func (c *Classifier) findOwnWords(l *line, inTraceback bool) {
	if !l.byTransport() {
		l.raised = c.findException(l, inTraceback)
	}
	for m := range c.rules.Matches(&l.Line) {
		if c.ownWords(l, m) {
			l.match = m
			break
		}
	}
	if m := l.match; m != nil && m.Start() < l.raised.start && !m.Custom {
		l.raised = exception{} // a line that is known only mentions one
	}
}

func (c *Classifier) findException(l *line, inTraceback bool) exception {
	head := l.Message[:min(len(l.Message), unwrap.MaxPrefixBytes)]
	var at []int
	if inTraceback {
		at = unwrap.OddException.FindStringSubmatchIndex(head)
	}
	if strings.Contains(head, "rror") || strings.Contains(head, "Exception") {
		if named := namedException.FindStringSubmatchIndex(head); at == nil || named != nil && named[2] == 0 {
			at = named
		}
	}
	if at == nil {
		return exception{}
	}
	switch lead := head[:at[2]]; {
	case l.byLogger() && strings.Trim(lead, "|+ ") != "", // only the margin of a group may stand between a logger and an exception
		strings.Contains(lead, "raise "), strings.Contains(lead, "except "), // the source lines in a traceback mention exceptions too
		c.rules.Parser.Quotes(lead), unwrap.NamesRequest(lead):
		return exception{}
	default:
		return exception{class: head[at[2]:at[3]], start: at[2], text: at[1]}
	}
}

func (c *Classifier) ownWords(l *line, m *rule.Match) bool {
	start, isRouters := m.Start(), m.Role == rule.Router
	switch lead := l.Message[:start]; {
	case m.Native && l.byLogger(), isRouters && (l.byLogger() || l.byTransport() || l.Engine):
		return false
	case isRouters && start > 0 && (l.Message[start] == '"' || l.Logged && strings.Contains(lead, "=")):
		return false // it is the value of a field
	case c.rules.Parser.Quotes(lead):
		return false
	case m.Custom:
		return true // the operator's pattern may well begin after a request's id
	case unwrap.NamesRequest(lead):
		return false
	case l.byTransport():
		return true
	case l.raised.class != "" && start >= l.raised.start:
		// After a colon comes the value that the exception complains of.
		isValue := start > l.raised.text && strings.Contains(lead[l.raised.text:], ": ")
		return !isValue && (m.Role == rule.Fault || m.Role == rule.Aftermath || isRouters)
	default:
		// The message itself follows an engine's logger, and Dynamo's, which gives a level
		// but no site. Any other line may have a prefix that is not known.
		byDynamo := l.Logged && l.Source.Site == "" && l.Clock == "" && !isRouters
		return start == 0 || !l.byLogger() && !byDynamo
	}
}
