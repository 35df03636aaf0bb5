package cpython

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/kvscope/kvscope/internal/proc/bufferpool"
)

const (
	wordSize = 8
	// maxGap is how far apart two ranges may be to be read as one. It is
	// below every page size, so no page is touched only for lying between them.
	maxGap = 2048
	// A batch is one system call. The kernel takes 1,024 spans in one.
	maxBatchBytes, maxBatchSpans = 64 << 10, 1024
	// maxMapAge bounds how long an address counts as heap without being checked again.
	maxMapAge = time.Minute
)

// memory reads an address space, but only inside its regions.
//
// It keeps the first error of an attempt, after which every read gives zeros and touches nothing. So a
// walk through objects need not check each step, but must check failed before it keeps anything.
type memory struct {
	source  source
	regions []region
	remap   func() ([]region, error)
	mapped  time.Time
	// mayRemap allows one new reading of the map in each attempt: it is long in a GPU worker.
	mayRemap bool
	err      error
}

// fail records an error, unless an earlier one explains it.
func (m *memory) fail(err error) { m.err = cmp.Or(m.err, err) }

func (m *memory) failed() bool { return m.err != nil }

// regionEnd returns the end of the region around address, or zero outside them all.
func (m *memory) regionEnd(address uint64) (uint64, error) {
	i := sort.Search(len(m.regions), func(i int) bool { return m.regions[i].end > address })
	if i < len(m.regions) && m.regions[i].start <= address {
		return m.regions[i].end, nil
	}
	if !m.mayRemap || address == 0 {
		return 0, nil
	}
	regions, err := m.remap()
	if err != nil {
		return 0, err
	}
	m.regions, m.mapped, m.mayRemap = regions, time.Now(), false
	return m.regionEnd(address)
}

func (m *memory) beginAttempt() {
	m.mayRemap, m.err = true, nil
	if time.Since(m.mapped) > maxMapAge {
		m.regions = nil
	}
}

// ReadAt fills the whole buffer or fails. Unlike read, it leaves the error to its caller.
func (m *memory) ReadAt(buffer []byte, at int64) (int, error) {
	address, size := uint64(at), uint64(len(buffer))
	if size == 0 {
		return 0, nil
	}
	for _, edge := range []uint64{address + size - 1, address} {
		if _, err := m.regionEnd(edge); err != nil {
			return 0, err
		}
	}
	if end, _ := m.regionEnd(address); end == 0 || size > end-address {
		return 0, corrupt("%d bytes at %#x are outside the heap", size, address)
	}
	n, err := m.source.read(buffer, region{address, address + size})
	if err == nil && n < len(buffer) {
		err = corrupt("%d bytes at %#x are not mapped", size, address)
	}
	return n, err
}

// read returns exactly size bytes. The caller bounds size.
func (m *memory) read(address, size uint64) block {
	data := make(block, size)
	if !m.failed() {
		_, m.err = m.ReadAt(data, int64(address))
	}
	if m.failed() {
		clear(data)
	}
	return data
}

func (m *memory) word(address uint64) uint64 { return m.read(address, wordSize).word(0) }

// batches are shared, as a node has many processes and reads few at a time.
var batches bufferpool.Slot[[maxBatchBytes]byte]

// request is one address of a gather.
type request struct {
	address uint64
	index   int
	// from and to are its place in the batch.
	from, to int
}

// gather reads up to size bytes at each address, in batches. It gives visit the
// address's index and as much as could be read, which is valid until visit returns.
func (m *memory) gather(ctx context.Context, addresses []uint64, size uint64, visit func(int, block)) {
	queue := make([]request, len(addresses))
	for i, address := range addresses {
		queue[i] = request{address: address, index: i}
	}
	slices.SortFunc(queue, func(a, b request) int { return cmp.Compare(a.address, b.address) })
	batch := batches.Take()
	defer batches.Keep(batch)

	for len(queue) > 0 && !m.failed() {
		spans, count, err := m.plan(queue, size)
		m.fail(cmp.Or(err, ctx.Err()))
		if m.failed() {
			return
		}
		got, err := m.source.read(batch[:queue[count-1].to], spans...)
		m.fail(err)
		for i, r := range queue[:count] {
			// A request that is beyond a hole starts the next batch.
			if m.failed() || i > 0 && r.from >= got && r.to > r.from {
				break
			}
			visit(r.index, batch[min(r.from, got):min(r.to, got)])
			queue = queue[1:]
		}
	}
}

// plan lays out as many of the sorted requests as fit in a batch, and joins neighbours.
func (m *memory) plan(queue []request, size uint64) (spans []region, count int, err error) {
	var limit uint64
	total := 0
	for ; count < len(queue) && len(spans) < maxBatchSpans && total+maxGap+int(size) <= maxBatchBytes; count++ {
		r := &queue[count]
		near := r.address < limit && r.address <= spans[len(spans)-1].end+maxGap
		if r.address >= limit {
			limit, err = m.regionEnd(r.address)
			if err != nil {
				return nil, 0, err
			}
		}
		r.from, r.to = total, total
		if limit == 0 {
			continue
		}
		if !near {
			spans = append(spans, region{r.address, r.address})
		}
		last, end := &spans[len(spans)-1], min(r.address+size, limit)
		total += int(end - last.end)
		last.end, r.from, r.to = end, total-int(end-r.address), total
	}
	return spans, count, nil
}

// block is a copy of the process's memory.
type block []byte

func (b block) word(offset uint64) uint64 { return binary.LittleEndian.Uint64(b[offset:]) }

func (b block) half(offset uint64) uint32 { return binary.LittleEndian.Uint32(b[offset:]) }

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}
