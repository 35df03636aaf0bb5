package ebpf

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	cilium "github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/bufferpool"
)

// waiting is the open transfers of a flow.
type waiting struct {
	count int
	since uint64
}

// openTransfers walks a table with room for thousands, unless the probes count none.
func (s *session) openTransfers(totals *bpfTotals) (map[bpfFlowKey]waiting, error) {
	if totals.Open == 0 {
		return nil, nil
	}
	open := map[bpfFlowKey]waiting{}
	return open, transferBatches.eachEntry(s.loaded.Maps[bpfMapTransfers], func(_ uint64, t bpfTransfer) {
		if w := open[t.Flow]; t.State == bpfStateSTATE_OPEN {
			open[t.Flow] = waiting{w.count + 1, min(cmp.Or(w.since, t.Posted), t.Posted)}
		}
	})
}

// readFlows also forgets those that have long been silent.
func (s *session) readFlows(open map[bpfFlowKey]waiting) ([]model.Flow, error) {
	table := s.loaded.Maps[bpfMapFlows]
	silence := s.tracer.forgetAfter
	if s.flowCount >= int(table.MaxEntries()) {
		silence = s.tracer.forgetWhenFull
	}
	now := kernelTime()
	age := func(then uint64) time.Duration { return max(0, now-time.Duration(then)) }

	flows := make([]model.Flow, 0, s.flowCount)
	s.flowCount = 0
	err := flowBatches.eachEntry(table, func(key bpfFlowKey, counted bpfFlow) {
		s.flowCount++
		switch w := open[key]; {
		case counted.LastUsed == 0:
		case w.count == 0 && key.Length > 0 && age(counted.LastUsed) > silence:
			// If it is used at this very moment, the probes make it anew.
			_ = table.Delete(new(key))
			s.flowCount--
		default:
			flow := flowOf(key, counted)
			if w.count > 0 {
				flow.Open = w.count
				flow.OldestOpen = age(w.since)
			}
			flows = append(flows, flow)
		}
	})
	if err != nil || len(flows) == 0 {
		return nil, err
	}
	slices.SortFunc(flows, func(a, b model.Flow) int {
		return cmp.Or(cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.Operation, b.Operation))
	})
	return flows, nil
}

func flowOf(key bpfFlowKey, counted bpfFlow) model.Flow {
	flow := model.Flow{
		Agent: agentName(key), Operation: model.Read,
		Descriptors: counted.Descriptors, Merged: counted.Merged, PostTime: time.Duration(counted.PostNs),
		Failures: counted.Failures, Disconnects: counted.Disconnects,
	}
	if key.Write != 0 {
		flow.Operation = model.Write
	}
	for i, size := range counted.Sizes {
		flow.BySize[i] = model.SizeClass{Transfers: size.Transfers, Bytes: size.Bytes, Time: time.Duration(size.Ns)}
		flow.Transfers += size.Transfers
		flow.Bytes += size.Bytes
		flow.Time += time.Duration(size.Ns)
	}
	return flow
}

// agentName quotes a name that is not plain text, so that no two come out the same.
func agentName(key bpfFlowKey) string {
	if key.Length == 0 {
		return model.OtherPeers
	}
	name := string(key.Name[:min(int(key.Length), len(key.Name))])
	if quoted := strconv.QuoteToASCII(name); name == model.OtherPeers || quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// batchEntries is enough to read a usual table in one system call.
const batchEntries = 64

// batches keep the buffer in which one kind of table is read.
type batches[Key, Value any] struct {
	bufferpool.Slot[struct {
		keys   [batchEntries]Key
		values [batchEntries]Value
	}]
}

var (
	transferBatches batches[uint64, bpfTransfer]
	flowBatches     batches[bpfFlowKey, bpfFlow]
)

// eachEntry reads in batches: going key by key starts over whenever a probe deletes one.
func (b *batches[Key, Value]) eachEntry(table *cilium.Map, visit func(Key, Value)) error {
	buffer := b.Take()
	defer b.Keep(buffer)
	keys, values := buffer.keys[:], buffer.values[:]
	var cursor cilium.MapBatchCursor
	for {
		n, err := table.BatchLookup(&cursor, keys, values, nil)
		for i := range n {
			visit(keys[i], values[i])
		}
		if errors.Is(err, cilium.ErrKeyNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// kernelTime reads the clock of the probes.
func kernelTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // This clock is always there.
	return time.Duration(now.Nano())
}
