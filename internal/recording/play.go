package recording

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// Play yields the servers as they stood at each time at which one was read.
// The slice is reused.
func (r *Recording) Play() iter.Seq2[time.Time, []model.Server] {
	return func(yield func(time.Time, []model.Server) bool) {
		var players []*player
		for _, s := range r.servers {
			players = append(players, newPlayer(s))
		}
		var present []model.Server
		for _, now := range r.times() {
			present = present[:0]
			for _, p := range players {
				if p.isThere(now) {
					present = append(present, p.advance(now))
				}
			}
			if !yield(now, present) {
				return
			}
		}
	}
}

// Node returns the node's sources as they stood at a time.
func (r *Recording) Node(at time.Time) model.Node {
	var node model.Node
	node.Extra = nodeFields.fill(&node, r.node, at)
	return node
}

func (r *Recording) times() []time.Time {
	var times []time.Time
	for _, s := range r.servers {
		times = append(times, s.scrapes.times()...)
		times = append(times, s.logTimes()...)
		for _, file := range s.jsonFiles {
			times = append(times, file.rounds.times()...)
		}
		for _, rank := range s.ranks {
			times = append(times, rank.times()...)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return slices.CompactFunc(times, time.Time.Equal)
}

// player steps through one server's files.
type player struct {
	*server
	current model.Server

	scrapeLifetime time.Duration
	rankPlayers    []rankPlayer
	// logPlayed counts the batches that have been handed on.
	logPlayed int
}

type rankPlayer struct {
	states   timeline[model.RankState]
	lifetime time.Duration
}

func newPlayer(s *server) *player {
	p := &player{server: s, current: model.Server{Identity: s.identity}, scrapeLifetime: s.scrapes.lifetime()}
	p.current.Metrics.Failure = model.Failf(model.ReasonStarting, "no page has been recorded yet")
	p.current.State.Failure = model.Failf(model.ReasonNoProcess, "no state of its workers has been recorded")
	p.current.Log.Failure = model.Failf(model.ReasonNoLog, "the recording has no log of it")
	for _, file := range slices.Sorted(maps.Keys(s.ranks)) {
		p.rankPlayers = append(p.rankPlayers, rankPlayer{s.ranks[file], s.ranks[file].lifetime()})
	}
	return p
}

func (p *player) isThere(now time.Time) bool {
	return p.facts.LeftAt.IsZero() || now.Before(p.facts.LeftAt)
}

// advance must be called with each of the recording's times, in order.
func (p *player) advance(now time.Time) model.Server {
	p.advanceMetrics(now)
	p.advanceState(now)
	p.advanceLog(now)
	p.current.Extra = serverFields.fill(&p.current, p.jsonFiles, now)
	return p.current
}

func (p *player) advanceMetrics(now time.Time) {
	metrics := &p.current.Metrics
	if latest := p.scrapes.upTo(now).last(); latest.at.Equal(now) {
		metrics.Update(latest.value)
	}
	if metrics.Up() && now.Sub(metrics.Time) > p.scrapeLifetime {
		metrics.Failure = model.Failf(model.ReasonUnreachable, "no page was recorded at this time")
	}
}

func (p *player) advanceState(now time.Time) {
	var fresh timeline[model.RankState]
	for _, rank := range p.rankPlayers {
		if latest := rank.states.upTo(now).last(); now.Sub(latest.at) <= rank.lifetime {
			fresh = append(fresh, latest)
		}
	}
	state := &p.current.State
	if len(fresh) == 0 {
		if state.Up() {
			state.Failure = model.Failf(model.ReasonNoProcess, "no state of its workers was recorded at this time")
		}
		return
	}
	*state = model.Reading[[]model.RankState]{Time: slices.MaxFunc(fresh.times(), time.Time.Compare)}
	for _, rank := range fresh {
		// kvscope reads all ranks at once, so one that is behind has gone.
		// Workers that write their own lines, which have no clock, do so each at its own time.
		if rank.at.Equal(state.Time) || rank.value.Clock == 0 {
			state.Value = append(state.Value, rank.value)
		}
	}
}

func (p *player) advanceLog(now time.Time) {
	if len(p.log) == 0 {
		return
	}
	p.current.Log = model.Reading[[]model.LogBatch]{Time: now}
	for _, batch := range p.log.upTo(now)[p.logPlayed:] {
		p.current.Log.Value = append(p.current.Log.Value, batch.value)
		p.logPlayed++
	}
}
