// Package dcgmtest is a stand-in for DCGM: a C library that plays both the client
// library and the host engine, and opens no socket.
package dcgmtest

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/kvscope/kvscope/internal/testenv"
)

// Releases that differ in the fields and requests that they know.
const (
	Release41 = 41
	Release45 = 45
	Release46 = 46
)

// GPU is a GPU as the host engine has it. Its UUID is GPU-<index>, and its bus 0x18 + index.
type GPU struct {
	// Fields are by DCGM's id. Any other reads as not supported.
	Fields map[int]int64
	// Statuses are those of the Fields that have failed.
	Statuses map[int]int
	// Links are NVML's states: 0 down, 1 active, 2 asleep. NoStateField is a driver too old for field 1508.
	Links        []int
	NoStateField bool
	// PIDs are those of the latest look, and EndedPIDs those of the one before.
	PIDs, EndedPIDs []int
	// Hung leaves its samples an hour old, and blocks the requests that ask the driver.
	// Lost takes it off the list. Unnamed makes its name a blank.
	Hung, Lost, Unnamed bool
}

// XID is an error of the GPU of an index, at a time in Unix microseconds.
type XID struct {
	GPU, Code int
	Time      int64
}

// Node is all that the host engine knows.
type Node struct {
	Release int
	GPUs    []GPU
	XIDs    []XID
	// Restarts ends the connections made while it had another value.
	Restarts                   int
	Stopped, Hung, NoProfiling bool
}

// Engine is the stand-in. It records the calls "connect <address> <1 if a socket>",
// embed, "watch <field> <microseconds>", shutdown and hang.
type Engine struct {
	*testenv.StandIn
	node Node
}

// Absent returns an Engine whose library is not yet in folder, which must be on LD_LIBRARY_PATH.
func Absent(t testing.TB, folder string, gpus ...GPU) *Engine {
	e := &Engine{StandIn: testenv.NewStandIn(t, filepath.Join(folder, "libdcgm.so.4"))}
	e.Update(func(node *Node) { node.Release, node.GPUs = Release46, gpus })
	return e
}

// Install builds the library, without the functions named.
func (e *Engine) Install(without ...string) {
	e.StandIn.Install("collectors/gpu/dcgm/dcgmtest/testdata/dcgm.c", "github.com/NVIDIA/go-dcgm/pkg/dcgm", without...)
}

// Update changes the node in one step. It is not safe for concurrent use.
func (e *Engine) Update(change func(*Node)) {
	change(&e.node)
	n := e.node
	state := testenv.State{
		"release": n.Release, "gpus": len(n.GPUs), "xids": len(n.XIDs), "restarts": n.Restarts, "stopped": n.Stopped, "hung": n.Hung, "no_profiling": n.NoProfiling,
	}
	for i, xid := range n.XIDs {
		state.Put(fmt.Sprint(xid.GPU, xid.Code, xid.Time), "xid", i)
	}
	for i, gpu := range n.GPUs {
		for key, flag := range map[string]bool{"hung": gpu.Hung, "lost": gpu.Lost, "unnamed": gpu.Unnamed, "no_state_field": gpu.NoStateField} {
			state.Put(flag, i, key)
		}
		for id, value := range gpu.Fields {
			state.Put(value, i, "field", id)
			state.Put(gpu.Statuses[id], i, "status", id)
		}
		for list, values := range map[string][]int{"links": gpu.Links, "pids": gpu.PIDs, "ended": gpu.EndedPIDs} {
			for j, value := range values {
				state.Put(value, i, list, j)
			}
		}
		if gpu.Hung {
			state.Put(true, "driver_hung")
		}
	}
	e.Write(state)
}
