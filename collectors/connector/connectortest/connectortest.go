// Package connectortest runs a real Python process that stands in for a vLLM
// worker. It serves only kvscope's tests.
package connectortest

import (
	"cmp"
	_ "embed" // For the script.
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython/cpythontest"
	"github.com/kvscope/kvscope/internal/testenv"
)

//go:embed worker.py
var script string

// Shape is the connector that a process holds.
type Shape string

// Shapes of a stand-in.
const (
	Pull Shape = "pull"
	Push Shape = "push"
	// Multi is Pull behind other connectors, in nested MultiConnectors.
	Multi Shape = "multi"
	// Old is vLLM 0.11: no lease, hash or failure policy.
	Old Shape = "old"
	// Mooncake is vLLM's MooncakeConnector. Hold, Renew, Release and Held are not for it.
	Mooncake Shape = "mooncake"
	// None is an API server, which has the module but no connector.
	None Shape = "none"
	// Importing does not have the module yet.
	Importing Shape = "importing"
)

// Options describe a worker. The zero value is a lone prefill in pull mode.
type Options struct {
	// Command ends with the interpreter. By default it is any that is installed.
	Command []string
	Shape   Shape
	// EngineID is "stand-in", and Role "kv_producer", by default.
	EngineID, Role string
	// Lease is kv_lease_duration, which is 30 s if it is not set.
	Lease time.Duration

	TensorRank, TensorSize     int
	PipelineRank, PipelineSize int
	DataRank, DataSize         int
}

// Worker is a stand-in that lasts until the end of the test. Code given to Run
// and Eval finds the NIXL worker in "worker", and vLLM's module in "state".
type Worker struct {
	*cpythontest.Python
}

// Start runs a stand-in that holds no request.
func Start(t testing.TB, options Options) *Worker {
	t.Helper()
	if options.Command == nil {
		options.Command = []string{testenv.AnyPython(t)}
	}
	w := &Worker{cpythontest.Start(t, options.Command...)}
	w.Run("%s", script)
	w.Load(options)
	return w
}

// Load gives the process a new connector.
func (w *Worker) Load(options Options) {
	options.Shape = cmp.Or(options.Shape, Pull)
	options.EngineID, options.Role = cmp.Or(options.EngineID, "stand-in"), cmp.Or(options.Role, "kv_producer")
	for _, size := range []*int{&options.TensorSize, &options.PipelineSize, &options.DataSize} {
		*size = max(*size, 1)
	}
	w.Run("load(%s)", literal(options))
}

// Process returns the stand-in as discovery would list it, though its real title is another.
func (w *Worker) Process() model.Worker { return model.Worker{PID: w.PID, Title: "VLLM::Worker"} }

// Hold adds requests that expire after lease, which may be negative. Nothing removes them then.
func (w *Worker) Hold(lease time.Duration, ids ...string) {
	w.Run("hold(%s or [], %v)", literal(ids), lease.Seconds())
}

// Renew moves deadlines to at least extension from now, as a heartbeat does.
func (w *Worker) Renew(extension time.Duration, ids ...string) {
	w.Run("renew(%s or [], %v)", literal(ids), extension.Seconds())
}

// Release removes requests.
func (w *Worker) Release(ids ...string) { w.Run("release(%s or [])", literal(ids)) }

// Held returns _reqs_to_send as the process itself sees it.
func (w *Worker) Held() []model.HeldRequest {
	var held []model.HeldRequest
	w.Eval(&held, `[{"ID": id, "Deadline": deadline} for id, deadline in worker._reqs_to_send.items()]`)
	return held
}

// literal returns a Python expression for value.
func literal(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf("json.loads(%q)", text)
}
