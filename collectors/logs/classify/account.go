package classify

import (
	"regexp"
	"slices"

	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/model"
)

// account says what was known of pasted logs and what was not, so that "nothing found" is not
// taken for health. A running engine's classifier has none, and the methods then do nothing.
type account struct {
	model.LogAccount
	examples [ofAnyLine + 1][]string
}

// The sorts of error, the most telling first.
const (
	ofTransport = iota
	ofException
	ofAnyLine
)

// These keep an account to one screen.
const maxExamples, maxListed = 3, 16

// Account returns what the pasted logs held besides their events. Its lists are never nil.
func (c *Classifier) Account() model.LogAccount {
	a, examples := c.account, slices.Concat(c.account.examples[:]...)
	list := func(texts []string) []string { return append([]string{}, texts...) }
	return model.LogAccount{Recognised: list(a.Recognised), Unjudged: a.Unjudged, Examples: list(examples[:min(len(examples), maxExamples)]), Crashes: list(a.Crashes)}
}

func (a *account) recognised(about string) {
	if a != nil && about != "" {
		a.Recognised = model.AppendNew(a.Recognised, maxListed, about)
	}
}

func (a *account) unjudged(message string, sort int) {
	if a == nil {
		return
	}
	a.Unjudged++
	if len(a.examples[sort]) < maxExamples {
		a.examples[sort] = model.AppendNew(a.examples[sort], maxExamples, tidy(message))
	}
}

func (a *account) crashed(exception string) {
	if a != nil {
		a.Crashes = model.AppendNew(a.Crashes, maxListed, tidy(exception))
	}
}

// saysError stands in for the level where the logger is not known, or there is none.
var saysError = regexp.MustCompile(`\b(?:ERROR|FATAL|CRITICAL)[\]: ]|\berror: `)

// passOver accounts for a line that is no event. A record counts by its first line, and by its exception.
func (a *account) passOver(l *line, beginsRecord bool) {
	switch {
	case a == nil:
	case l.raised.class != "" && (beginsRecord || l.Level == unwrap.Error):
		a.unjudged(l.Message[l.raised.start:], ofException)
	case beginsRecord && l.isTransportError():
		a.unjudged(l.Message, ofTransport)
	case beginsRecord && (l.Level == unwrap.Error || !l.Logged && saysError.MatchString(l.Message)):
		a.unjudged(l.Message, ofAnyLine)
	}
}
