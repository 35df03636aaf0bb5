package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// errReplaced fails only one reading. If the caller lists the PID again, it means the new process.
var errReplaced = fmt.Errorf("%w, and another has its PID", cpython.ErrGone)

// process is what is remembered of a candidate between readings.
type process struct {
	procPath string
	pid      int
	newChain func(*cpython.Process) engine.Chain
	// python and chain are nil until the process has been opened.
	python *cpython.Process
	chain  engine.Chain
	// started tells the process from a later one with its PID. It is zero until it has been opened.
	started uint64
	// holds is set while a connector may be in it. A failure to read it then fails the whole server.
	holds bool
	// glanced counts the glances since the last whole reading.
	glanced int
}

// glances come between two whole readings while all is calm. That makes one a minute at the default interval.
const glances = 11

// read returns nil for a process that holds no connector.
func (p *process) read(ctx context.Context, title string, calm bool) (*rank, error) {
	if glancer, can := p.chain.(engine.Glancer); can && calm && p.glanced < glances {
		if found := glancer.Glance(ctx); found != nil {
			p.glanced++
			return &rank{*found, p.started}, nil
		}
	}
	p.glanced = 0
	if p.python != nil {
		found, err := p.readRank(ctx, title)
		if !errors.Is(err, cpython.ErrGone) {
			return found, err
		}
		// It may have run another program rather than ended.
		p.close()
	}

	python, err := cpython.Open(ctx, p.procPath, p.pid)
	if errors.Is(err, cpython.ErrNotPython) {
		p.holds = false
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if p.started != 0 && p.started != python.Started() {
		python.Close()
		return nil, errReplaced
	}
	p.python, p.chain, p.started = python, p.newChain(python), python.Started()
	return p.readRank(ctx, title)
}

func (p *process) readRank(ctx context.Context, title string) (*rank, error) {
	start, err := p.chain.Start(ctx)
	if errors.Is(err, cpython.ErrUnstable) && !p.holds {
		return nil, nil // a process that has shown no connector yet, and whose modules keep changing, is still importing
	}
	if err != nil {
		return nil, err
	}
	found, err := p.chain.Follow(ctx, start, title)
	p.holds = found != nil || err != nil
	if found == nil {
		return nil, err
	}
	found.State.Details.PID = p.pid
	return &rank{*found, p.started}, nil
}

func (p *process) close() {
	if p.python != nil {
		p.python.Close()
		p.python, p.chain = nil, nil
	}
}

// rank is one process's reading.
type rank struct {
	engine.Rank
	started uint64
}

// arrange sorts ranks, and keeps only the oldest process of each: a forked child
// has a copy of the connector, in which nothing is ever released.
func arrange(ranks []rank) (states []model.RankState) {
	identity := func(a, b rank) int {
		return cmp.Or(slices.Compare(a.Place, b.Place), cmp.Compare(a.State.Details.EngineID, b.State.Details.EngineID))
	}
	slices.SortFunc(ranks, func(a, b rank) int {
		return cmp.Or(identity(a, b), cmp.Compare(a.started, b.started), cmp.Compare(a.State.Details.PID, b.State.Details.PID))
	})
	for _, r := range slices.CompactFunc(ranks, func(a, b rank) bool { return identity(a, b) == 0 }) {
		states = append(states, r.State)
	}
	return states
}
