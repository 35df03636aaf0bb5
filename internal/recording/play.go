package recording

import (
	"iter"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// missedScrapes is how many intervals may pass without a page before the
// scrape is taken to have failed: a failure leaves no file.
const missedScrapes = 3

// Play yields the servers as they stood at each time at which one was scraped.
// The slice is reused.
func (r *Recording) Play() iter.Seq2[time.Time, []model.Server] {
	return func(yield func(time.Time, []model.Server) bool) {
		players := make([]player, len(r.servers))
		for i, s := range r.servers {
			players[i] = player{server: s, patience: missedScrapes * s.interval(), state: model.Server{Identity: s.identity}}
			players[i].state.Metrics.Failure = model.Failf(model.ReasonStarting, "no page has been recorded yet")
		}
		var present []model.Server
		for _, now := range r.times() {
			present = present[:0]
			for i := range players {
				if players[i].advance(now) {
					present = append(present, players[i].state)
				}
			}
			if !yield(now, present) {
				return
			}
		}
	}
}

func (r *Recording) times() []time.Time {
	var times []time.Time
	for _, s := range r.servers {
		for _, scrape := range s.scrapes {
			times = append(times, scrape.at)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return slices.CompactFunc(times, time.Time.Equal)
}

// interval is the median time between the server's pages.
func (s *server) interval() time.Duration {
	var gaps []time.Duration
	for i := 1; i < len(s.scrapes); i++ {
		gaps = append(gaps, s.scrapes[i].at.Sub(s.scrapes[i-1].at))
	}
	if len(gaps) == 0 {
		return time.Minute
	}
	slices.Sort(gaps)
	return gaps[len(gaps)/2]
}

type player struct {
	*server
	next     int
	patience time.Duration
	state    model.Server
}

// advance moves to now, and reports whether the server is still there.
func (p *player) advance(now time.Time) bool {
	reading := &p.state.Metrics
	for ; p.next < len(p.scrapes) && !p.scrapes[p.next].at.After(now); p.next++ {
		if scrape := p.scrapes[p.next]; scrape.failure != nil {
			reading.Failure = scrape.failure
		} else {
			*reading = model.Reading[model.Page]{Value: scrape.page, Time: scrape.at}
		}
	}
	if reading.Up() && now.Sub(reading.Time) > p.patience {
		reading.Failure = model.Failf(model.ReasonUnreachable, "no page was recorded at this time")
	}
	return p.facts.LeftAt.IsZero() || now.Before(p.facts.LeftAt)
}
