package recording

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch/join"
)

// Incident is recordings that overlap in time, and so are judged as one.
type Incident struct {
	parts []*part
	times []time.Time
}

// part is a recording within an Incident.
type part struct {
	*Recording
	// from and to bound the time that it covers.
	from, to time.Time
}

func (p *part) covers(now time.Time) bool { return !now.Before(p.from) && !now.After(p.to) }

// Incidents groups the recordings, the earliest first. One without readings is left out.
func (c *Collection) Incidents() (incidents []Incident) {
	var parts []*part
	for _, recording := range c.Recordings {
		// A log may reach back days, to its engine's start.
		var times []time.Time
		for _, s := range recording.servers {
			times = append(times, s.scrapes.times()...)
		}
		if len(times) == 0 {
			times = recording.times()
		}
		if len(times) > 0 {
			parts = append(parts, &part{recording, slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)})
		}
	}
	slices.SortStableFunc(parts, func(a, b *part) int { return a.from.Compare(b.from) })

	var end time.Time
	for _, p := range parts {
		if p.from.After(end) {
			incidents = append(incidents, Incident{})
		}
		last := &incidents[len(incidents)-1]
		last.parts, last.times = append(last.parts, p), append(last.times, p.times()...)
		if p.to.After(end) {
			end = p.to
		}
	}
	for i := range incidents {
		slices.SortFunc(incidents[i].times, time.Time.Compare)
		incidents[i].times = slices.CompactFunc(incidents[i].times, time.Time.Equal)
	}
	return incidents
}

// HasConfig reports whether a recording was made with a config file.
func (in Incident) HasConfig() bool {
	return slices.ContainsFunc(in.parts, func(p *part) bool { return p.manifest.Config != "" })
}

// LiveFindings returns the findings for which the recordings were kept.
func (in Incident) LiveFindings() (findings []LiveFinding) {
	for _, p := range in.parts {
		findings = append(findings, p.manifest.Findings...)
	}
	return findings
}

// Snapshots yields the engines of all nodes as they stood at each time at which one was read.
// Each engine is joined with its own node's hardware and config.
func (in Incident) Snapshots() iter.Seq[model.Snapshot] {
	return func(yield func(model.Snapshot) bool) {
		all := in.cast()
		nodes := make(map[*part]model.Node, len(in.parts))
		for _, now := range in.times {
			for _, p := range in.parts {
				nodes[p] = p.Node(now)
			}
			snapshot := model.Snapshot{Time: now, Node: nodes[in.parts[0]]}
			for _, s := range all {
				take, server, there := s.advance(now, len(in.parts) > 1)
				if !there {
					continue
				}
				for _, engine := range join.Snapshot(now, nodes[take.part], []model.Server{server}, take.config).Engines {
					engine.Name, engine.Node = s.prefix+engine.Name, cmp.Or(take.manifest.Node, take.part.folder)
					snapshot.Engines = append(snapshot.Engines, engine)
				}
			}
			snapshot.Engines = join.Distinct(snapshot.Engines)
			if !yield(snapshot) {
				return
			}
		}
	}
}

var errNotCovered = model.Failf(model.ReasonUnreachable, "its node's recording does not cover this time")

// Covers reports whether an engine of a snapshot is within the time of its node's recording.
func Covers(e model.Engine) bool { return e.Metrics.Failure != errNotCovered }

// advance returns the server as the take that covers a time has it. Among several recordings, a server that none
// covers is unread rather than absent: the ledger would count its hand-overs as lost.
func (s *subject) advance(now time.Time, several bool) (chosen *take, server model.Server, there bool) {
	for _, t := range s.takes {
		current := t.advance(now)
		if chosen == nil || !chosen.covers(now) && !now.Before(t.from) && t.to.After(chosen.to) {
			chosen, server = t, current
		}
	}
	if several && !chosen.covers(now) {
		server.Metrics.Failure, server.State.Failure, server.Log.Failure = errNotCovered, errNotCovered, errNotCovered
		if len(server.Metrics.Value) == 0 {
			server.Metrics.Value = chosen.firstPage // for its engines' names and pool
		}
	}
	return chosen, server, chosen.isThere(now)
}
