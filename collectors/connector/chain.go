package connector

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kvscope/kvscope/internal/proc/cpython"
)

const (
	stateModule = "vllm.distributed.kv_transfer.kv_transfer_state"
	attrAgent   = "_KV_CONNECTOR_AGENT"
	attrWorker  = "connector_worker"
	// attrChildren is the list in a MultiConnector, and in Dynamo's PdConnector.
	attrChildren = "_connectors"
	// attrNIXL tells the worker from MoRIIO's, which has an attrHeld too.
	attrNIXL = "nixl_wrapper"
	attrHeld = "_reqs_to_send"

	maxConnectors = 32
)

var errUnknownWorker = errors.New("its NIXL worker has no " + attrHeld + ", so this version of vLLM is not known")

// attributes are the named attributes of an object. One that it lacks is Absent.
type attributes map[string]cpython.Value

func (a attributes) has(name string) bool { return a[name].Kind != cpython.Absent }

// findAgent returns the process's connector: None or Absent if it has none.
func findAgent(ctx context.Context, python *cpython.Process) (cpython.Value, error) {
	module, err := python.Module(ctx, stateModule)
	if err != nil {
		return cpython.Value{}, err
	}
	globals, err := python.Attributes(ctx, module, attrAgent)
	return globals[attrAgent], err
}

// findWorker returns the first NIXL worker in the order in which vLLM asks its connectors, or nil.
func findWorker(ctx context.Context, python *cpython.Process, agent cpython.Value) (attributes, error) {
	pending := []cpython.Value{agent}
	for visited := 0; len(pending) > 0; visited++ {
		if visited == maxConnectors {
			return nil, fmt.Errorf("over %d connectors, or a cycle of them", maxConnectors)
		}
		connector, err := python.Attributes(ctx, pending[0], attrWorker, attrChildren)
		if err != nil {
			return nil, err
		}
		var worker attributes
		if worker, err = python.Attributes(ctx, connector[attrWorker], workerAttributes...); err != nil {
			return nil, err
		}
		if worker.has(attrNIXL) {
			if !worker.has(attrHeld) {
				return nil, errUnknownWorker
			}
			return worker, nil
		}

		var children []cpython.Value
		if list := connector[attrChildren]; list.Kind == cpython.List || list.Kind == cpython.Invalid {
			if children, err = python.Elements(ctx, list, maxConnectors); err != nil {
				return nil, err
			}
		}
		pending = slices.Concat(children, pending[1:])
	}
	return nil, nil
}
