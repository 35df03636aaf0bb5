// Package detector is what every detector is written against: the interface, the
// engine as a detector sees it, and the verdicts that it gives.
//
// Detectors do no I/O and read no clock, so a live node and its recording give the same findings.
package detector

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// Detector answers one question about one engine. Each engine has its own, which keeps its own state.
//
// In each round, every detector of every engine observes, in the order of their
// registration. Then they judge, in the same order.
type Detector interface {
	// Observe takes in the round's readings.
	Observe(e *Engine)
	// Judge adds what the detector has to say. It does not change what was observed.
	Judge(e *Engine, verdicts *Verdicts)
}

// Meter turns one engine's readings into its account. Each engine adapter has its own.
type Meter interface {
	Read(engine model.Engine) model.Account
}

// GoneAfter is how long an engine, or one of its sources, may be out of sight before what it showed is forgotten.
const GoneAfter = 5 * time.Minute

// Engine is one engine in the current round.
type Engine struct {
	model.Engine
	// Account is its readings in terms that hold for any kind of engine.
	Account model.Account
	Now     time.Time
	// NodeExtra is to the node's sources what Extra is to the server's.
	NodeExtra model.Extra
	// Report takes what a detector has measured for the outputs.
	Report model.Assessment
	// Verdicts are what its detectors have said so far in this round.
	Verdicts Verdicts

	// InSight are all the engines that are judged together, this one included. In a replay they may be on several nodes.
	InSight   []*Engine
	Detectors []Detector
	// Shared is what the engines of its pool have in common.
	Shared *Pool
}

// Find returns the engine's detector of a type, if its kind of engine has one.
func Find[D Detector](e *Engine) (found D, ok bool) {
	for _, candidate := range e.Detectors {
		if found, ok := candidate.(D); ok {
			return found, true
		}
	}
	return found, false
}

// Of returns one of the detectors that every engine has, so that another can ask what it has measured.
func Of[D Detector](e *Engine) D {
	found, ok := Find[D](e)
	if !ok {
		panic(fmt.Sprintf("%T is not registered", found))
	}
	return found
}

// MinRequests is the fewest requests that can raise or clear a finding on the engine.
func (e *Engine) MinRequests() float64 { return e.Policy.Thresholds.MinRequests }

// CacheIsFull reports whether the engine is seen to have no room for new prompts.
func (e *Engine) CacheIsFull() bool {
	return e.Metrics.Up() && e.Account.Load.CacheUsage >= model.FullCache
}

// Restarted reports whether the engine's counters began again in this round.
func (e *Engine) Restarted() bool { return e.Account.Step != nil && e.Account.Step.Restarted }

// Neighbours are the engines of its node, itself included. PIDs, ports and namespaces mean nothing across nodes.
func (e *Engine) Neighbours() []*Engine {
	return slices.DeleteFunc(slices.Clone(e.InSight), func(other *Engine) bool { return other.Node != e.Node })
}

// Peers are the engines of its pool, on any node in sight, that it may exchange KV with.
func (e *Engine) Peers() (peers []*Engine) {
	for _, other := range e.InSight {
		sameServer := other == e || other.Node == e.Node && other.Sockets.Value.PID != 0 && other.Sockets.Value.PID == e.Sockets.Value.PID
		sameSide := other.Account.Role == e.Account.Role && e.Account.Role != model.RoleUnknown
		if other.Pool == e.Pool && other.Account.Part.Connected && !sameServer && !sameSide {
			peers = append(peers, other)
		}
	}
	return peers
}

// Pool is the state that detectors keep of a whole pool.
type Pool struct {
	// Seen is when the pool last had an engine in sight.
	Seen   time.Time
	states []PoolState
}

// EndRound passes the end of a round on to each state.
func (p *Pool) EndRound(now time.Time) {
	for _, state := range p.states {
		state.EndRound(now)
	}
}

// PoolState is one detector's part of a Pool.
type PoolState interface {
	// EndRound is called when all engines have been observed, and before any is judged.
	EndRound(now time.Time)
}

// OfPool returns the state of a type that the engine's pool shares. The first call makes it.
func OfPool[T any, P interface {
	*T
	PoolState
}](e *Engine) P {
	for _, candidate := range e.Shared.states {
		if found, ok := candidate.(P); ok {
			return found
		}
	}
	state := P(new(T))
	e.Shared.states = append(e.Shared.states, state)
	return state
}
