// Package rdmatest makes sysfs trees with RDMA devices, for tests. They are laid
// out as the kernel's are, but made up: no card gave their values.
package rdmatest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

// Tree is a sysfs. It may be changed while it is read.
type Tree struct {
	// Path is what --path.sysfs takes.
	Path string

	t     testing.TB
	cards int
}

// New returns a tree without devices.
func New(t testing.TB) *Tree { return At(t, t.TempDir()) }

// At returns a tree in a given folder, such as the sys of a process's root.
func At(t testing.TB, path string) *Tree { return &Tree{Path: path, t: t} }

// Port is the one port of a device.
type Port struct {
	// Verbs is the device's name in /dev/infiniband.
	Verbs string

	tree   *Tree
	folder string
	efa    bool
}

// InfiniBand adds an active 400 Gb/s card whose standard counters are zero.
func (s *Tree) InfiniBand(device string) *Port { return s.card(device, "InfiniBand") }

// RoCE is InfiniBand on Ethernet.
func (s *Tree) RoCE(device string) *Port { return s.card(device, "Ethernet") }

// EFA adds an active 100 Gb/s device of Amazon's.
func (s *Tree) EFA(device string) *Port {
	p := s.add(device, "Unknown")
	p.efa = true
	return p.Write("../../device/vendor", "0x1d0f").Write("rate", "100 Gb/sec (4X EDR)").SetBytes(0, 0)
}

func (s *Tree) card(device, layer string) *Port {
	p := s.add(device, layer).Write("rate", "400 Gb/sec (4X NDR)").SetBytes(0, 0)
	for _, counter := range model.RDMACounters {
		if counter.Folder == model.RDMAStandard {
			p.Set(counter.Name, 0)
		}
	}
	return p
}

func (s *Tree) add(device, layer string) *Port {
	home := filepath.Join("devices/pci0000:00", fmt.Sprintf("0000:00:%02x.0", s.cards), "infiniband", device)
	p := &Port{Verbs: fmt.Sprint("uverbs", s.cards), tree: s, folder: filepath.Join(home, "ports/1")}
	s.cards++
	p.Write("link_layer", layer).Up()
	s.Write(filepath.Join("class/infiniband_verbs", p.Verbs, "ibdev"), device)
	s.Link(filepath.Join("class/infiniband", device), "../../"+home)
	return p
}

// Write replaces a file in one step, as a reader of sysfs never sees half a value.
func (s *Tree) Write(name, text string) {
	s.t.Helper()
	path := s.place(name)
	s.must(os.WriteFile(path+"~", []byte(text+"\n"), 0o644))
	s.must(os.Rename(path+"~", path))
}

// Link makes a symbolic link.
func (s *Tree) Link(name, target string) {
	s.t.Helper()
	s.must(os.Symlink(target, s.place(name)))
}

func (s *Tree) place(name string) string {
	path := filepath.Join(s.Path, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

func (s *Tree) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Path returns where one of the port's files is.
func (p *Port) Path(name string) string { return filepath.Join(p.tree.Path, p.folder, name) }

// Write sets any of the port's files, such as "rate".
func (p *Port) Write(name, text string) *Port {
	p.tree.Write(filepath.Join(p.folder, name), text)
	return p
}

// Up makes the port active.
func (p *Port) Up() *Port { return p.Write("state", "4: ACTIVE").Write("phys_state", "5: LinkUp") }

// Down pulls its cable.
func (p *Port) Down() *Port { return p.Write("state", "1: DOWN").Write("phys_state", "2: Polling") }

// Set sets one of model.RDMACounters.
func (p *Port) Set(name string, count uint64) *Port {
	p.tree.t.Helper()
	counter, known := model.RDMACounterNamed(name)
	if !known {
		p.tree.t.Fatalf("no RDMA counter is called %s", name)
	}
	return p.Write(filepath.Join(counter.Folder, name), fmt.Sprint(count))
}

// SetBytes sets what the port has carried. Except on EFA, that is rounded down to 4 bytes.
func (p *Port) SetBytes(transmitted, received uint64) *Port {
	if p.efa {
		return p.Write("hw_counters/tx_bytes", fmt.Sprint(transmitted)).Write("hw_counters/rx_bytes", fmt.Sprint(received))
	}
	return p.Write("counters/port_xmit_data", fmt.Sprint(transmitted/4)).Write("counters/port_rcv_data", fmt.Sprint(received/4))
}
