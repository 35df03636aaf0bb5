package connector

import (
	"context"
	"errors"
	"fmt"

	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// errReplaced ends one reading only: the caller's next list is newer than the new process.
var errReplaced = fmt.Errorf("%w, and another has its PID", cpython.ErrGone)

// process is what is remembered of a candidate between readings.
type process struct {
	procPath string
	pid      int
	python   *cpython.Process
	// started tells the process from a later one with its PID. It is zero until it has been opened.
	started uint64
	// holds is set while a connector may be in it, which makes its failure the server's.
	holds bool
	// agents are the NIXL names of each peer's workers, by its engine id. They seldom change.
	agents   map[string][]string
	readings int

	configs     configs
	configsLeft int
}

// read returns nil for a process that holds no NIXL worker.
func (p *process) read(ctx context.Context, title string) (*rank, error) {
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
	p.python, p.started = python, python.Started()
	return p.readRank(ctx, title)
}

func (p *process) readRank(ctx context.Context, title string) (*rank, error) {
	agent, err := findAgent(ctx, p.python)
	if err != nil {
		// Until it is seen to hold a connector, a process whose modules will not keep still is importing.
		if errors.Is(err, cpython.ErrUnstable) && !p.holds {
			return nil, nil
		}
		return nil, err
	}
	worker, err := findWorker(ctx, p.python, agent)
	if p.holds = worker != nil || err != nil; worker == nil {
		return nil, err
	}

	// Reading them is half of the work. An address may be reused, so they do not serve for ever.
	const configReadings = 12
	if root := worker["vllm_config"]; p.configsLeft == 0 || !p.configs.serve(agent, root) {
		p.configs, p.configsLeft = readConfigs(ctx, p.python, agent, root), configReadings
	}
	p.configsLeft--
	details := readDetails(ctx, p.python, worker, p.configs)
	details.PID = p.pid
	p.readPeers(ctx, worker["_remote_agents"], details)
	found := &rank{started: p.started, pid: p.pid}
	if found.place, err = locate(worker, p.configs.parallel, title); err != nil {
		return nil, err
	}
	// This comes last, so that it reports an exit or a timeout that cost a detail.
	if found.state, err = readHeld(ctx, p.python, worker[attrHeld]); err != nil {
		return nil, err
	}
	found.state.Details = details
	return found, nil
}

func (p *process) close() {
	if p.python != nil {
		p.python.Close()
		p.python, p.configsLeft = nil, 0
	}
}
