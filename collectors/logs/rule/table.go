package rule

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/model"
)

// Table is some Sets, ready to be matched. It never changes once it is built.
type Table struct {
	Parser *unwrap.Parser

	entries         []*Entry
	sites           []Site
	regions         []Region
	hints, packages []string
	sieve           sieve
}

// Entry is a rule in a Table.
type Entry struct {
	Rule
	// Custom is set for an operator's pattern.
	Custom bool
	// Program is what its Set shows.
	Program model.Circumstances
	// regex is Match with a group around each wildcard. It is compiled at its first use: most never have one, and all take a megabyte.
	regex func() *regexp.Regexp
}

// hinted is what the sieve gives for a hint, in place of an entry's index.
const hinted = -1

// NewTable panics if a pattern is bad. Of the rules that match a line, the one that says most wins, and then the first.
func NewTable(sets ...*Set) *Table {
	t := &Table{}
	var formats []unwrap.Format
	for _, set := range sets {
		formats = append(formats, set.Format)
		t.sites = append(t.sites, set.Sites...)
		for _, r := range set.Regions {
			r.program = set.Shows
			t.regions = append(t.regions, r)
		}
		t.hints, t.packages = append(t.hints, set.Hints...), append(t.packages, set.Packages...)
		for _, r := range set.Rules {
			if _, err := syntax.Parse(r.Match, syntax.Perl); err != nil {
				panic(err)
			}
			regex := sync.OnceValue(func() *regexp.Regexp {
				marked, _ := markWildcards(r.Match) // it has been parsed
				return marked
			})
			t.entries = append(t.entries, &Entry{Rule: r, Program: set.Shows, regex: regex})
		}
	}
	slices.SortStableFunc(t.entries, func(a, b *Entry) int { return cmp.Compare(a.vagueness(), b.vagueness()) })
	t.Parser, t.sieve = unwrap.NewParser(formats...), t.newSieve()
	return t
}

func (r *Rule) vagueness() int {
	switch {
	case r.Role >= Heading && r.Role <= Thread:
		return 0 // the shape of a traceback, whose lines may mention anything
	case r.Role == Fault && r.Cause != model.Undetermined:
		return 1
	default:
		return 2
	}
}

// With returns the table with the operator's patterns before its own rules, so that they can overrule those.
func (t *Table) With(patterns []model.LogPattern) (*Table, error) {
	var custom []*Entry
	for i, p := range patterns {
		regex, err := markWildcards(p.Regex)
		if err != nil {
			return nil, fmt.Errorf("log pattern %d: %w", i+1, err)
		}
		r := Rule{Match: p.Regex, Kind: p.Kind, Cause: p.Cause, Level: unwrap.Info, Summary: p.Summary, Remedy: p.Remedy}
		custom = append(custom, &Entry{Rule: r, Custom: true, regex: func() *regexp.Regexp { return regex }})
	}
	more := *t
	more.entries = slices.Concat(custom, t.entries)
	more.sieve = more.newSieve()
	return &more, nil
}

func (t *Table) newSieve() (s sieve) {
	for _, hint := range t.hints {
		s.add(hinted, []string{hint})
	}
	for i, e := range t.entries {
		if e.Role != Ending {
			s.add(i, keywordsOf(e.Match))
		}
	}
	return s
}

// Screen reports whether a line that is still wrapped is worth parsing. If it is only Routine, about says what it is.
func (t *Table) Screen(text []byte, known *Memory) (worth bool, about string) {
	for _, i := range t.sieve.candidates(text) {
		if i == hinted || t.entries[i].Routine == nil || !t.entries[i].Routine(string(text), known) {
			return true, ""
		}
		about = t.entries[i].About
	}
	return false, about
}

// Match is a rule with the line that it matched.
type Match struct {
	*Entry
	Line *unwrap.Line
	// spans are those of the groups in the line's message.
	spans []int
}

// Matches yields the rules that match a line, the best first. It does not ask whose words they match.
func (t *Table) Matches(l *unwrap.Line) iter.Seq[*Match] {
	return func(yield func(*Match) bool) {
		for _, i := range t.sieve.candidates([]byte(l.Message)) {
			if i == hinted || l.Level < t.entries[i].Level || !strings.Contains(l.Source.Site, t.entries[i].Site) {
				continue
			}
			if m := t.entries[i].match(l); m != nil && !yield(m) {
				return
			}
		}
	}
}

// Ending returns the rule for an exception that ends a traceback with this scope, or nil.
func (t *Table) Ending(exception string, passed Scope) *Match {
	for _, e := range t.entries {
		if e.Role == Ending && passed.Has(e.Scope) && e.regex().MatchString(exception) {
			return e.match(&unwrap.Line{Message: exception})
		}
	}
	return nil
}

func (e *Entry) match(l *unwrap.Line) *Match {
	if spans := e.regex().FindStringSubmatchIndex(l.Message); spans != nil {
		return &Match{e, l, spans}
	}
	return nil
}

// Start returns where in the message the match begins.
func (m *Match) Start() int { return m.spans[0] }

// Text returns the part of the message that matched.
func (m *Match) Text() string { return m.Line.Message[m.spans[0]:m.spans[1]] }

// Expand returns the template with the text of each group in place of $name. Alternatives may share a name.
func (m *Match) Expand(template string) string {
	return string(m.regex().ExpandString(nil, template, m.Line.Message, m.spans))
}

// Group returns a copy of the text of a named group.
func (m *Match) Group(name string) string { return m.Expand("$" + name) }
