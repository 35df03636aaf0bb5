package recording

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// missedScrapes is how many intervals may pass without a page before the
// scrape is taken to have failed: a failure leaves no file.
const missedScrapes = 3

// Play yields the servers as they stood at each time at which one was read.
// The slice is reused.
func (r *Recording) Play() iter.Seq2[time.Time, []model.Server] {
	return func(yield func(time.Time, []model.Server) bool) {
		players := make([]player, len(r.servers))
		for i, s := range r.servers {
			players[i] = player{server: s, patience: patience(s.scrapeTimes()), state: model.Server{Identity: s.identity}}
			players[i].state.Metrics.Failure = model.Failf(model.ReasonStarting, "no page has been recorded yet")
			players[i].state.State.Failure = model.Failf(model.ReasonNoProcess, "no state of its workers has been recorded")
			players[i].state.Log.Failure = model.Failf(model.ReasonNoLog, "the recording has no log of it")
			for _, file := range slices.Sorted(maps.Keys(s.tracks)) {
				players[i].ranks = append(players[i].ranks, rankPlayer{track: s.tracks[file], patience: patience(s.tracks[file].times())})
			}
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
		times = append(append(times, s.scrapeTimes()...), s.logTimes()...)
		times = append(times, slices.Concat(s.sockets.times(), s.host.times(), s.trace.times(), s.network.times())...)
		for _, rank := range s.tracks {
			times = append(times, rank.times()...)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return slices.CompactFunc(times, time.Time.Equal)
}

func (s *server) scrapeTimes() []time.Time {
	times := make([]time.Time, len(s.scrapes))
	for i, scrape := range s.scrapes {
		times[i] = scrape.at
	}
	return times
}

func (t track) times() []time.Time {
	times := make([]time.Time, len(t))
	for i, reading := range t {
		times[i] = reading.at
	}
	return times
}

// patience is how long a reading stays current, going by the median time between them.
func patience(times []time.Time) time.Duration {
	var gaps []time.Duration
	for i := 1; i < len(times); i++ {
		gaps = append(gaps, times[i].Sub(times[i-1]))
	}
	if len(gaps) == 0 {
		return missedScrapes * time.Minute
	}
	slices.Sort(gaps)
	return missedScrapes * gaps[len(gaps)/2]
}

type player struct {
	*server
	next     int
	patience time.Duration
	ranks    []rankPlayer
	nextLog  int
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
	p.advanceState(now)
	p.advanceLog(now)
	p.state.Sockets, p.state.Host = p.sockets.at(now, "socket table"), p.host.at(now, "devices and limits")
	p.state.Trace, p.state.Network = p.trace.at(now, "traces"), p.network.at(now, "network")
	return p.facts.LeftAt.IsZero() || now.Before(p.facts.LeftAt)
}

type rankPlayer struct {
	track
	next     int
	patience time.Duration
}

func (p *player) advanceState(now time.Time) {
	var current []stateReading
	var latest time.Time
	for i := range p.ranks {
		rank := &p.ranks[i]
		for rank.next < len(rank.track) && !rank.track[rank.next].at.After(now) {
			rank.next++
		}
		if rank.next == 0 {
			continue
		}
		if reading := rank.track[rank.next-1]; now.Sub(reading.at) <= rank.patience {
			if current = append(current, reading); reading.at.After(latest) {
				latest = reading.at
			}
		}
	}
	state := &p.state.State
	if len(current) == 0 {
		if state.Up() {
			state.Failure = model.Failf(model.ReasonNoProcess, "no state of its workers was recorded at this time")
		}
		return
	}
	*state = model.Reading[[]model.RankState]{Time: latest}
	for _, reading := range current {
		// kvscope reads all ranks at once, so one that is behind has gone. Workers that write their own lines do not.
		if reading.at.Equal(latest) || reading.state.Clock == 0 {
			state.Value = append(state.Value, reading.state)
		}
	}
}
