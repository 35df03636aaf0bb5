package network

import (
	"errors"
	"io/fs"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// maxListeners is far above what the workers of one server open.
const maxListeners = 4096

// ListenerReader reads the listeners of one server. It lists the processes' descriptors only when a new
// listener appears, and reads no table while all is in place. It is not safe for concurrent use.
type ListenerReader struct {
	procPath string

	processes []model.Worker
	// owned and foreign are the namespace's listeners, by inode.
	owned   map[uint64]listener
	foreign map[uint64]bool
	// settled is the last result, if that found every side channel of a server that had started.
	settled *model.Sockets
}

type listener struct {
	address netip.AddrPort
	holder  proc.File
}

// NewListenerReader returns a ListenerReader that knows no listener yet.
func NewListenerReader(procPath string) *ListenerReader {
	return &ListenerReader{procPath: procPath, owned: map[uint64]listener{}}
}

// Read returns the listeners of the processes, and those of others on the wanted
// ports, in the network namespace of pid. Once a server has started, and holds a wanted
// port for each engine core, no new listener is looked for until one closes or its processes change.
func (r *ListenerReader) Read(pid int, processes []model.Worker, wanted []int, started bool) (model.Sockets, *model.Failure) {
	if r.settled != nil && slices.Equal(processes, r.processes) && r.allOpen() {
		return *r.settled, nil
	}
	r.settled = nil
	table, err := r.process(pid).Listeners()
	if err != nil {
		return model.Sockets{}, listenersFailure(err)
	}
	// A table that changes while it is read can skip a row, so only its descriptor tells that a listener has closed.
	maps.DeleteFunc(r.owned, func(_ uint64, l listener) bool { return !l.holder.StillOpen() })
	isWanted := func(row proc.Listener) bool { return slices.Contains(wanted, int(row.Address.Port())) }
	inDoubt := func(row proc.Listener) bool { return !r.owns(row) && (!r.foreign[row.Inode] || isWanted(row)) }
	if !slices.Equal(processes, r.processes) || slices.ContainsFunc(table, inDoubt) {
		if err := r.findOwners(processes, table); err != nil {
			return model.Sockets{}, listenersFailure(err)
		}
	}
	if len(r.owned) > maxListeners {
		return model.Sockets{}, model.Failf(model.ReasonTooLarge, "it listens on more than %d sockets", maxListeners)
	}

	read := model.Sockets{Cores: cores(processes)}
	for _, l := range r.owned {
		read.Listening = append(read.Listening, l.address)
	}
	contested := func(row proc.Listener) bool { return isWanted(row) && !r.owns(row) }
	if slices.ContainsFunc(table, contested) {
		// One that has closed since the table was read may have been the server's own.
		again, _ := r.process(pid).Listeners()
		for _, row := range table {
			if contested(row) && slices.Contains(again, row) {
				read.Taken = append(read.Taken, row.Address)
			}
		}
	}
	read.Listening, read.Taken = sorted(read.Listening), sorted(read.Taken)
	held := func(port int) bool {
		return slices.ContainsFunc(read.Listening, func(a netip.AddrPort) bool { return int(a.Port()) == port })
	}
	missing := slices.DeleteFunc(slices.Clone(wanted), held)
	if started && len(read.Taken) == 0 && len(wanted)-len(missing) >= max(1, len(read.Cores)) {
		r.settled = &read
	}
	return read, nil
}

func (r *ListenerReader) allOpen() bool {
	for _, l := range r.owned {
		if !l.holder.StillOpen() {
			return false
		}
	}
	return true
}

func (r *ListenerReader) owns(row proc.Listener) bool {
	_, owned := r.owned[row.Inode]
	return owned
}

func (r *ListenerReader) findOwners(processes []model.Worker, table []proc.Listener) error {
	held := map[uint64]proc.File{}
	for _, process := range processes {
		// A process that cannot be listed may hold the very socket that is looked for.
		if err := r.process(process.PID).AddSockets(held); errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	r.processes, r.foreign = processes, map[uint64]bool{}
	for _, row := range table {
		if holder, owned := held[row.Inode]; owned {
			r.owned[row.Inode] = listener{row.Address, holder}
		} else {
			r.foreign[row.Inode] = true
		}
	}
	return nil
}

func (r *ListenerReader) process(pid int) proc.Process {
	return proc.Process{Mount: r.procPath, PID: pid}
}

// cores returns the data-parallel ranks of the engine cores, which hold the side channels.
func cores(processes []model.Worker) []int {
	var ranks []int
	for _, process := range processes {
		if titled := engines.Titled(process.Title); titled.Kind == engine.Core {
			rank, _ := strconv.Atoi(titled.DataParallelRank)
			ranks = append(ranks, rank)
		}
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

func sorted(addresses []netip.AddrPort) []netip.AddrPort {
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses)
}

func listenersFailure(err error) *model.Failure {
	if errors.Is(err, fs.ErrPermission) {
		return model.Failf(model.ReasonDenied, "its sockets cannot be listed: run kvscope as the engine's user, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH")
	}
	return model.Failf(model.ReasonNoProcess, "its socket table cannot be read: %v", err)
}
