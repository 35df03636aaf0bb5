package vllm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// This file follows a worker process's objects to its NIXL or Mooncake connector. It goes by the names of attributes,
// not of classes, and decodes only those that it names: never a prompt, a key or transport metadata.

const (
	// A global holds the process's connector: https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_transfer_state.py#L16
	stateModule = "vllm.distributed.kv_transfer.kv_transfer_state"
	attrAgent   = "_KV_CONNECTOR_AGENT"
	attrWorker  = "connector_worker"
	// attrChildren is the list in a MultiConnector, and in Dynamo's PdConnector:
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/multi_connector.py#L179
	attrChildren = "_connectors"
	// attrNIXL tells the worker from MoRIIO's, which has an attrHeld too.
	attrNIXL = "nixl_wrapper"
	// attrHeld maps the requests whose blocks wait for decode to their deadlines:
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_worker.py#L480
	attrHeld = "_reqs_to_send"

	// maxHeld bounds the time that one reading takes. The entries beyond it are only counted.
	maxHeld = 20_000
	// Reading a worker's configs is half of the work, so they are kept for this many readings.
	// They are not kept for ever, since another object may come to have their address.
	configReadings = 12
)

var errUnknownWorker = model.Failf(model.ReasonUnsupported, "its NIXL worker has no %s, so this version of vLLM is not known", attrHeld)

// attributes are the named attributes of an object. One that it lacks is Absent.
type attributes map[string]cpython.Value

func (a attributes) has(name string) bool { return a[name].Kind != cpython.Absent }

// chain reads one process.
type chain struct {
	python   *cpython.Process
	readings int
	configs  configs
	// agents are the NIXL names of each peer's workers, by its engine id. They seldom change.
	agents map[string][]string
	// last is nil unless the last whole reading found a worker. glanced is set if there has been a glance since.
	last    *followed
	glanced bool
}

func newChain(python *cpython.Process) engine.Chain { return &chain{python: python} }

// Start returns the process's connector, which is None or Absent if it has none.
func (c *chain) Start(ctx context.Context) (cpython.Value, error) {
	c.last = nil
	module, err := c.python.Module(ctx, stateModule)
	if err != nil {
		return cpython.Value{}, err
	}
	globals, err := c.python.Attributes(ctx, module, attrAgent)
	return globals[attrAgent], err
}

func (c *chain) Follow(ctx context.Context, agent cpython.Value, title string) (*engine.Rank, error) {
	object, worker, err := c.findWorker(ctx, agent)
	if worker == nil {
		return nil, err
	}
	if root := worker["vllm_config"]; c.readings%configReadings == 0 || !c.configs.areOf(agent, root) {
		c.configs = c.readConfigs(ctx, agent, root)
	}
	details := c.readDetails(ctx, worker)
	if worker.has(attrNIXL) { // Mooncake's holds addresses, and none of its peers has shaken hands
		c.readPeers(ctx, worker["_remote_agents"], details)
	}
	c.readings, c.glanced = c.readings+1, false

	at, err := locate(worker, c.configs.parallel, title)
	if err != nil {
		return nil, err
	}
	// Reading the details ignores errors. This comes last, so that it reports an exit or a timeout that cost one of them.
	state, err := c.readHeld(ctx, worker, details)
	if err != nil {
		return nil, err
	}
	state.DataParallelRank, state.Rank = at.names()
	rank := engine.Rank{Place: []int{at.data, at.pipeline, at.context, at.tensor}, State: state}
	c.last = &followed{object, worker, rank}
	return &rank, nil
}

// findWorker returns the first NIXL or Mooncake worker in the order in which vLLM asks its connectors, or nil.
func (c *chain) findWorker(ctx context.Context, agent cpython.Value) (object cpython.Value, _ attributes, _ error) {
	pending := []cpython.Value{agent}
	for visited := 0; len(pending) > 0; visited++ {
		if visited == maxConnectors {
			return object, nil, fmt.Errorf("over %d connectors, or a cycle of them", maxConnectors)
		}
		connector, err := c.python.Attributes(ctx, pending[0], attrWorker, attrChildren)
		if err != nil {
			return object, nil, err
		}
		object = connector[attrWorker]
		worker, err := c.python.Attributes(ctx, object, workerAttributes...)
		if err != nil {
			return object, nil, err
		}
		if attributes(worker).has(attrNeedSend) {
			worker["world_size"] = worker["tp_size"]
			return object, worker, nil
		}
		if attributes(worker).has(attrNIXL) {
			if !attributes(worker).has(attrHeld) {
				return object, nil, errUnknownWorker
			}
			return object, worker, nil
		}

		var children []cpython.Value
		if list := connector[attrChildren]; list.Kind == cpython.List || list.Kind == cpython.Invalid {
			children, err = c.python.Elements(ctx, list, maxConnectors)
			if err != nil {
				return object, nil, err
			}
		}
		pending = slices.Concat(children, pending[1:])
	}
	return object, nil, nil
}

func (c *chain) readHeld(ctx context.Context, worker attributes, details *model.ConnectorDetails) (state model.RankState, err error) {
	state.Details = details
	// The clock is read first, so that no entry looks overdue before it is.
	// If it cannot be read, the entries are still worth having.
	if now, err := c.python.Monotonic(); err == nil {
		state.Clock = now.Seconds()
	}
	if worker.has(attrNeedSend) {
		err = c.readNeedSend(ctx, worker[attrNeedSend], &state)
	} else {
		state.Held, state.HeldCount, err = c.readDeadlines(ctx, worker[attrHeld])
	}
	for _, held := range state.Held {
		if state.Clock != 0 && held.Deadline < state.Clock {
			state.Overdue++
		}
	}
	return state, err
}

func (c *chain) readDeadlines(ctx context.Context, dict cpython.Value) (held []model.HeldRequest, count int, err error) {
	contents, err := c.python.Contents(ctx, dict, maxHeld)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", attrHeld, err)
	}
	held = make([]model.HeldRequest, len(contents.Keys))
	for i, id := range contents.Keys {
		deadline, ok := contents.Values[i].Number()
		if id.Kind != cpython.Str || !ok || math.IsNaN(deadline) || math.IsInf(deadline, 0) {
			return nil, 0, errors.New(attrHeld + " does not map ids to deadlines")
		}
		held[i] = model.HeldRequest{ID: label(id), Deadline: deadline}
	}
	return held, contents.Len, nil
}

func label(value cpython.Value) string { return model.CleanLabel(value.Text()) }
