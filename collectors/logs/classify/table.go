package classify

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kvscope/kvscope/internal/model"
)

// table is the rules, ready to be matched. It never changes once it is built.
type table struct {
	patterns []model.LogPattern
	// entries has the operator's patterns first, so that they can overrule ours.
	entries, endings []*entry
	sieve            sieve
}

type entry struct {
	rule
	regex *regexp.Regexp
	// pattern is set if the rule comes from the config file.
	pattern *model.LogPattern
	// marked is regex with a group around each wildcard.
	marked func() *regexp.Regexp
}

func newEntry(r rule, regex *regexp.Regexp, pattern *model.LogPattern) *entry {
	return &entry{r, regex, pattern, sync.OnceValue(func() *regexp.Regexp { return markWildcards(r.match) })}
}

// noRule is what the sieve gives for a hint.
const noRule = -1

var builtIn = sync.OnceValue(func() *table {
	t := &table{}
	t.sieve.add(noRule, hints)
	for _, r := range rules {
		t.add(newEntry(r, regexp.MustCompile(r.match), nil))
	}
	return t
})

func newTable(patterns []model.LogPattern) (*table, error) {
	t := &table{patterns: slices.Clone(patterns), endings: builtIn().endings}
	t.sieve.add(noRule, hints)
	for i, p := range t.patterns {
		regex, err := regexp.Compile(p.Regex)
		if err != nil {
			return nil, fmt.Errorf("log pattern %d: %w", i+1, err)
		}
		t.add(newEntry(rule{match: p.Regex, kind: p.Kind, cause: p.Cause, level: levelAny, summary: p.Summary, remedy: p.Remedy}, regex, &t.patterns[i]))
	}
	for _, e := range builtIn().entries {
		t.add(e)
	}
	return t, nil
}

func (t *table) add(e *entry) {
	if e.role == ending {
		t.endings = append(t.endings, e)
		return
	}
	t.sieve.add(len(t.entries), keywordsOf(e.match))
	t.entries = append(t.entries, e)
}

// match is a rule with the message that it matched.
type match struct {
	*entry
	message string
	spans   []int
}

// find returns the first rule that matches the line's own words, or nil.
func (t *table) find(l line, raised exception) *match {
	for _, i := range t.sieve.candidates([]byte(l.message)) {
		if i == noRule {
			continue
		}
		e := t.entries[i]
		if l.level < e.level || !strings.Contains(l.source.site, e.site) {
			continue
		}
		spans := e.regex.FindStringSubmatchIndex(l.message)
		if spans != nil && e.ownWords(l, raised, spans[0]) {
			return &match{e, l.message, spans}
		}
	}
	return nil
}

// findEnding returns the rule for an exception that ends a traceback with this scope, or nil.
func (t *table) findEnding(exception string, passed scope) *match {
	for _, e := range t.endings {
		if e.scope&passed == 0 {
			continue
		}
		if spans := e.regex.FindStringSubmatchIndex(exception); spans != nil {
			return &match{e, exception, spans}
		}
	}
	return nil
}

// group returns the text of a named group; alternatives may share the name.
func (m *match) group(name string) string {
	for i, known := range m.regex.SubexpNames() {
		if known == name && m.spans[2*i] >= 0 {
			return m.message[m.spans[2*i]:m.spans[2*i+1]]
		}
	}
	return ""
}
