package scraper

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// maxEngines bounds the series that one page can add to kvscope's own.
const maxEngines = 512

// Parse reads a metrics page. What is wrong with the page comes back as a
// *model.Failure, and an error from body as it is.
func Parse(body io.Reader) (model.Page, error) { return new(parser).parse(body) }

// maxRememberedBytes of lines are those of 150 engines. A page with more is parsed afresh each time.
const maxRememberedBytes = 2 << 20

// parser reads the pages of one server, and remembers the series of the last.
type parser struct {
	// known are by their text.
	known map[string]*series
	pages int
}

func (p *parser) parse(body io.Reader) (model.Page, error) {
	if p.pages++; p.known == nil {
		p.known = map[string]*series{}
	}
	kept, err := p.filter(body)
	if err != nil || kept.bytes > maxRememberedBytes {
		p.known = nil
	}
	maps.DeleteFunc(p.known, func(_ string, s *series) bool { return s.page != p.pages })
	if err != nil {
		return nil, err
	} else if kept.malformed != nil {
		return nil, kept.malformed
	}

	engines, startTimes := groupByEngine(kept.samples)
	if len(engines) == 0 {
		return nil, model.Failf(model.ReasonNotVLLM,
			"the reply has none of vLLM's series: this is not its metrics page, or it runs with --disable-log-stats")
	}
	if len(engines) > maxEngines {
		return nil, model.Failf(model.ReasonTooLarge, "the page has %d engines; the limit is %d", len(engines), maxEngines)
	}

	page := make(model.Page, 0, len(engines))
	for _, key := range slices.SortedFunc(maps.Keys(engines), compareKeys) {
		metrics, err := engines[key].metrics(key, kept.relayed)
		if err != nil {
			return nil, err
		}
		metrics.Cache = metrics.Cache || kept.lmcache
		// Under Ray the process that serves the page is not the engine's.
		if len(startTimes) == 1 && !kept.relayed && usable(startTimes[0]) {
			metrics.Gauges[model.StartTime] = startTimes[0]
		}
		page = append(page, metrics)
	}
	return page, nil
}

type engineKey struct{ replica, rank string }

func compareKeys(a, b engineKey) int {
	return cmp.Or(strings.Compare(a.replica, b.replica), cmp.Compare(len(a.rank), len(b.rank)), strings.Compare(a.rank, b.rank))
}

func engineOf(s *series) engineKey {
	return engineKey{
		replica: model.CleanLabel(cmp.Or(s.label("ReplicaId"), s.label("WorkerId"))),
		rank:    model.CleanLabel(cmp.Or(s.label("engine"), "0")),
	}
}

func groupByEngine(all []sample) (engines map[engineKey]samples, startTimes []float64) {
	engines = map[engineKey]samples{}
	for len(all) > 0 {
		// A name's samples mostly lie together, and then need no copy.
		s, n := all[0], 1
		for n < len(all) && all[n].name == s.name && all[n].engine == s.engine {
			n++
		}
		run := all[:n:n]
		if all = all[n:]; s.name == startTimeFamily {
			for _, s := range run {
				startTimes = append(startTimes, s.value)
			}
			continue
		}
		if engines[s.engine] == nil {
			engines[s.engine] = make(samples, len(names.wanted))
		}
		if earlier := engines[s.engine][s.name]; earlier != nil {
			run = append(earlier, run...)
		}
		engines[s.engine][s.name] = run
	}
	return engines, startTimes
}
