package scraper

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// maxEngines bounds the series that one endpoint can add to kvscope's own.
	maxEngines = 512
	// maxRememberedBytes of lines are those of 150 engines. A reply with more is parsed afresh each time.
	maxRememberedBytes = 2 << 20
)

// Parse reads the reply to a scrape. What is wrong with its text comes back as
// a *model.Failure, and an error from body as it is.
func Parse(body io.Reader) (model.Page, error) { return new(parser).parse(body) }

// parser reads the replies of one server. Parsing labels is most of the cost, and they
// seldom change, so it remembers the series of the last reply by their text.
type parser struct {
	known   map[string]*series
	scrapes int
	// excerpt, if set, takes the lines that were of use.
	excerpt *bytes.Buffer
}

func (p *parser) parse(body io.Reader) (model.Page, error) {
	p.scrapes++
	if p.known == nil {
		p.known = map[string]*series{}
	}
	kept, err := p.filter(body)
	if err != nil || kept.bytes > maxRememberedBytes {
		p.known = nil
	}
	maps.DeleteFunc(p.known, func(_ string, s *series) bool { return s.lastScrape != p.scrapes })
	if err != nil {
		return nil, err
	}
	if kept.malformed != nil {
		return nil, kept.malformed
	}
	return kept.page()
}

func (f *filtered) page() (model.Page, error) {
	byEngine := f.groupByEngine()
	if len(byEngine) == 0 {
		var reasons []string
		for _, v := range vocabularies {
			reasons = append(reasons, v.Missing)
		}
		return nil, model.Failf(model.ReasonNotVLLM, "%s", strings.Join(reasons, "; "))
	}
	if len(byEngine) > maxEngines {
		return nil, model.Failf(model.ReasonTooLarge, "the page has %d engines; the limit is %d", len(byEngine), maxEngines)
	}

	page := make(model.Page, 0, len(byEngine))
	for _, key := range slices.SortedFunc(maps.Keys(byEngine), compareKeys) {
		metrics, err := byEngine[key].metrics(key, f.vocabulary)
		if err != nil {
			return nil, err
		}
		for sign := range f.signs {
			if sign.Foreign || byEngine[key].haveSign(sign.Prefix) {
				sign.Mark(&metrics)
			}
		}
		// The process that relays an engine's series is another, so its start says nothing of the engine's.
		metrics.Lazy = f.relayed
		if len(f.startTimes) == 1 && !f.relayed && usable(f.startTimes[0]) {
			metrics.Gauges[model.StartTime] = f.startTimes[0]
		}
		page = append(page, metrics)
	}
	return page, nil
}

type engineKey struct{ replica, rank string }

// compareKeys puts a shorter rank first, so that numbers are in order.
func compareKeys(a, b engineKey) int {
	return cmp.Or(strings.Compare(a.replica, b.replica), cmp.Compare(len(a.rank), len(b.rank)), strings.Compare(a.rank, b.rank))
}

func (f *filtered) groupByEngine() map[engineKey]samples {
	byEngine := map[engineKey]samples{}
	for all := f.samples; len(all) > 0; {
		// A name's samples mostly lie together, and then need no copy.
		s, n := all[0], 1
		for n < len(all) && all[n].name == s.name && all[n].engine == s.engine {
			n++
		}
		run := all[:n:n]
		all = all[n:]
		if byEngine[s.engine] == nil {
			byEngine[s.engine] = make(samples, len(f.vocabulary.wanted))
		}
		if earlier := byEngine[s.engine][s.name]; earlier != nil {
			run = append(earlier, run...)
		}
		byEngine[s.engine][s.name] = run
	}
	return byEngine
}
