package recording

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// This file tells which of several recordings' servers are one and the same. Two incidents of a node
// overlap, and its hand-overs must not count twice. Two nodes may each have a localhost:8000, and both must count.

// subject is one server, with each recording of it.
type subject struct {
	takes []*take
	// prefix goes before its engines' names, if another server has its name.
	prefix string
}

// take is one server in one recording.
type take struct {
	*part
	*player
	firstPage model.Page
	progress  timeline[progress]
}

// progress is how far a process had come at a scrape: its start, if it tells, and the tokens that it had served.
type progress struct{ start, tokens float64 }

func newTake(p *part, s *server) *take {
	t := &take{part: p, player: newPlayer(s)}
	for _, scrape := range s.scrapes {
		page := scrape.value.Value
		if len(page) == 0 {
			continue
		}
		if t.firstPage == nil {
			t.firstPage = page
		}
		at := progress{start: page[0].Gauges[model.StartTime]}
		for _, engine := range page {
			at.tokens += engine.Counters[model.PromptTokens] + engine.Counters[model.GeneratedTokens]
		}
		t.progress = append(t.progress, timed[progress]{scrape.at, at})
	}
	return t
}

// cast returns the incident's servers.
func (in Incident) cast() (all []*subject) {
	var takes []*take
	for _, p := range in.parts {
		for _, s := range p.servers {
			takes = append(takes, newTake(p, s))
		}
	}
	for _, namesakes := range wording.GroupBy(takes, func(t *take) string { return t.identity.Name }) {
		var subjects []*subject
		for _, t := range namesakes {
			i := slices.IndexFunc(subjects, func(s *subject) bool { return s.takes[len(s.takes)-1].isSameAs(t) })
			if i < 0 {
				i, subjects = len(subjects), append(subjects, &subject{})
			}
			subjects[i].takes = append(subjects[i].takes, t)
		}
		if len(subjects) > 1 {
			tellApart(subjects)
		}
		all = append(all, subjects...)
	}
	return all
}

// isSameAs reports whether two takes are of one process, or of one name on one node, and agree wherever both were read.
func (t *take) isSameAs(other *take) bool {
	// Scrapes take a moment, and two machines' clocks differ a little.
	const slack = 5 * time.Second
	// Only the node that runs a process sees its arguments.
	bothRunIt := len(t.argv) > 0 && len(other.argv) > 0
	if t.facts.Role != other.facts.Role || bothRunIt && t.manifest.Node != other.manifest.Node {
		return false
	}
	related := t.manifest.Node != "" && t.manifest.Node == other.manifest.Node
	for _, scrape := range other.progress {
		got, before := scrape.value, t.progress.upTo(scrape.at.Add(-slack)).last()
		later := t.progress[len(t.progress.upTo(scrape.at.Add(slack))):]
		related = related || got.start != 0 && got.start == t.progress.upTo(scrape.at).last().value.start
		if before.at.IsZero() || len(later) == 0 {
			continue
		}
		from, to := before.value, later[0].value
		restarted := from.start != to.start || from.tokens > to.tokens
		if !restarted && (got.start != from.start || got.tokens < from.tokens || got.tokens > to.tokens) {
			return false
		}
	}
	return related
}

// tellApart names servers after their nodes, or else their recordings' folders, or else by number.
func tellApart(subjects []*subject) {
	for _, label := range []func(int, *take) string{
		func(_ int, t *take) string { return cmp.Or(t.manifest.Node, path.Base(t.part.folder)) },
		func(_ int, t *take) string { return path.Base(t.part.folder) },
		func(i int, _ *take) string { return strconv.Itoa(i + 1) },
	} {
		prefixes := map[string]bool{}
		for i, s := range subjects {
			s.prefix = model.CleanLabel(label(i, s.takes[0])) + "/"
			prefixes[s.prefix] = true
		}
		if len(prefixes) == len(subjects) {
			return
		}
	}
}
