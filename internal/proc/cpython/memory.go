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
type memory struct {
	source  source
	regions []region
	remap   func() ([]region, error)
	mapped  time.Time
	// mayRemap allows one new reading of the map in each attempt: it is long in a GPU worker.
	mayRemap bool
}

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
	m.mayRemap = true
	if time.Since(m.mapped) > maxMapAge {
		m.regions = nil
	}
}

// read returns exactly size bytes. The caller bounds size.
func (m *memory) read(address, size uint64) (block, error) {
	if size == 0 {
		return nil, nil
	}
	for _, edge := range []uint64{address + size - 1, address} {
		if _, err := m.regionEnd(edge); err != nil {
			return nil, err
		}
	}
	if end, _ := m.regionEnd(address); end == 0 || size > end-address {
		return nil, corrupt("%d bytes at %#x are outside the heap", size, address)
	}
	data := make(block, size)
	n, err := m.source.read(data, region{address, address + size})
	if err == nil && n < len(data) {
		err = corrupt("%d bytes at %#x are not mapped", size, address)
	}
	return data, err
}

// ReadAt makes the memory an io.ReaderAt.
func (m *memory) ReadAt(buffer []byte, address int64) (int, error) {
	data, err := m.read(uint64(address), uint64(len(buffer)))
	if err != nil {
		return 0, err
	}
	return copy(buffer, data), nil
}

func (m *memory) word(address uint64) (uint64, error) {
	data, err := m.read(address, wordSize)
	if err != nil {
		return 0, err
	}
	return data.word(0), nil
}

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
func (m *memory) gather(ctx context.Context, addresses []uint64, size uint64, visit func(int, block) error) error {
	queue := make([]request, len(addresses))
	for i, address := range addresses {
		queue[i] = request{address: address, index: i}
	}
	slices.SortFunc(queue, func(a, b request) int { return cmp.Compare(a.address, b.address) })
	batch := batches.Take()
	defer batches.Keep(batch)

	for len(queue) > 0 {
		spans, count, err := m.plan(queue, size)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		got, err := m.source.read(batch[:queue[count-1].to], spans...)
		if err != nil {
			return err
		}
		for i, r := range queue[:count] {
			if i > 0 && r.from >= got && r.to > r.from {
				break // It is beyond a hole, and starts the next batch.
			}
			if err := visit(r.index, batch[min(r.from, got):min(r.to, got)]); err != nil {
				return err
			}
			queue = queue[1:]
		}
	}
	return nil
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
