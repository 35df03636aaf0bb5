// Package nvmltest is a stand-in for NVIDIA's driver: a C library with NVML's
// interface, whose GPUs a test can change while any process has it loaded.
package nvmltest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kvscope/kvscope/internal/testenv"
)

// Generation decides which fields a GPU has.
type Generation int

// Generations. Ampere's driver is an old one, without the fields from 161 on.
// Blackwell has only NVLink 5's counters.
const (
	Ampere Generation = iota + 3
	Hopper
	Blackwell
)

// LinkState is one of NVML_NVLINK_STATE_*.
type LinkState int

// States of a link.
const (
	Down LinkState = iota
	Active
	Asleep
	Disabled
)

// Link is an NVLink. Its counters read zero while it is down.
type Link struct {
	State LinkState
	// Transmit and Receive are bytes. Before Blackwell they are cut to whole KiB.
	Transmit, Receive uint64
	CRC, Recoveries   uint64
	// Replays exist before Blackwell, and the rest from it on.
	Replays                                      uint64
	FailedRecoveries, Symbols, Packets, Discards uint64
}

// GPU is a GPU as the driver has it.
type GPU struct {
	UUID, Name string
	// Bus makes the PCI address 0000:<bus>:00.0.
	Bus        int
	Generation Generation
	Links      []Link
	// Under MIG each of the PIDs has an instance, and the GPU itself refuses to list them.
	PIDs, MPSClients []int
	MIG              bool

	PCIeGeneration, PCIeWidth int
	// PCIeTransmit and PCIeReceive are bytes, cut to 32 bits unless WidePCIe is set.
	PCIeTransmit, PCIeReceive, PCIeReplays uint64
	WidePCIe                               bool
	// PCIeRate is in KiB a second, sent. Twice that is received.
	PCIeRate int

	// Every call about a GPU that is Hung blocks until it is not. The fields of a
	// Blank one succeed, with NVML_VALUE_NOT_AVAILABLE.
	Hung, Lost, Denied, Blank bool
}

// NewGPU returns a healthy, idle GPU with the UUID GPU-<index>, on bus 0x18 + index.
func NewGPU(index int, generation Generation) GPU {
	return GPU{
		UUID: fmt.Sprint("GPU-", index), Bus: 0x18 + index, Generation: generation, PCIeGeneration: 5, PCIeWidth: 16,
		Name:  map[Generation]string{Ampere: "NVIDIA A100", Hopper: "NVIDIA H100", Blackwell: "NVIDIA B200"}[generation],
		Links: slices.Repeat([]Link{{State: Active}}, cmp.Or(map[Generation]int{Ampere: 12}[generation], 18)),
	}
}

// XID is an error that the driver has reported about the GPU of an index.
type XID struct{ GPU, Code int }

// Node is all that the driver knows.
type Node struct {
	GPUs []GPU
	// XIDs only grow.
	XIDs []XID
	// NoDriver is a library without its kernel module. HungInit blocks nvmlInit.
	NoDriver, HungInit bool
}

// Driver is the stand-in. Its Path is for --collector.nvml.library. It records the
// calls init, shutdown, hang, and "refuse <id>" for a field that a GPU lacks.
type Driver struct {
	*testenv.StandIn
	node Node
}

// New returns an installed Driver.
func New(t testing.TB, gpus ...GPU) *Driver {
	t.Helper()
	d := Absent(t, t.TempDir(), gpus...)
	d.Install()
	return d
}

// Absent returns a Driver whose library is not in its folder yet.
func Absent(t testing.TB, folder string, gpus ...GPU) *Driver {
	d := &Driver{StandIn: testenv.NewStandIn(t, filepath.Join(folder, "libnvidia-ml.so.1"))}
	d.Update(func(node *Node) { node.GPUs = gpus })
	return d
}

// Install builds the library, without the functions named.
func (d *Driver) Install(without ...string) {
	d.StandIn.Install("collectors/gpu/nvml/nvmltest/testdata/nvml.c", "github.com/NVIDIA/go-nvml/pkg/nvml", without...)
}

// Update changes the node in one step. It is not safe for concurrent use.
func (d *Driver) Update(change func(*Node)) {
	change(&d.node)
	state := testenv.State{"gpus": len(d.node.GPUs), "xids": len(d.node.XIDs), "no_driver": d.node.NoDriver, "hung_init": d.node.HungInit}
	for i, xid := range d.node.XIDs {
		state.Put(xid.GPU, "xid", i, "gpu")
		state.Put(xid.Code, "xid", i, "code")
	}
	for i, gpu := range d.node.GPUs {
		gpu.put(state, i)
	}
	d.Write(state)
}

func (g GPU) put(state testenv.State, index int) {
	for key, value := range map[string]any{
		"uuid": g.UUID, "name": g.Name, "bus": g.Bus, "generation": g.Generation, "links": len(g.Links), "mig": g.MIG,
		"pids": len(g.PIDs), "clients": len(g.MPSClients), "pcie_generation": g.PCIeGeneration, "pcie_width": g.PCIeWidth,
		"pcie_tx": g.PCIeTransmit, "pcie_rx": g.PCIeReceive, "pcie_replays": g.PCIeReplays, "pcie_wide": g.WidePCIe, "pcie_rate": g.PCIeRate,
		"hung": g.Hung, "lost": g.Lost, "denied": g.Denied, "blank": g.Blank,
	} {
		state.Put(value, index, key)
	}
	for list, pids := range map[string][]int{"pids": g.PIDs, "clients": g.MPSClients} {
		for i, pid := range pids {
			state.Put(pid, index, list, i)
		}
	}
	for i, l := range g.Links {
		for key, value := range map[string]uint64{
			"state": uint64(l.State), "tx": l.Transmit, "rx": l.Receive, "crc": l.CRC, "replays": l.Replays, "recoveries": l.Recoveries,
			"failed": l.FailedRecoveries, "symbols": l.Symbols, "packets": l.Packets, "discards": l.Discards,
		} {
			if value != 0 && l.State != Down {
				state.Put(value, index, i, key)
			}
		}
	}
}
