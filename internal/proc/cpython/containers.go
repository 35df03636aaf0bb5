package cpython

import (
	"context"
	"math"
	"slices"
)

// Len returns the size of a dict, a list or a set.
func (p *Process) Len(ctx context.Context, container Value) (int, error) {
	var offset uint64
	switch container.Kind {
	case Dict:
		offset = dictUsed
	case List:
		offset = objectSize
	case Set:
		offset = setUsed
	default:
		return 0, corrupt("the object at %#x has no size", container.address)
	}
	return retry(ctx, p, func() int {
		size := p.header(container.address, container.Kind, offset+wordSize).word(offset)
		if size > math.MaxInt32 {
			p.memory.fail(corrupt("the object at %#x has an impossible size", container.address))
		}
		return int(size)
	})
}

// Elements returns the first elements of a list, up to limit.
func (p *Process) Elements(ctx context.Context, list Value, limit int) ([]Value, error) {
	return retry(ctx, p, func() []Value {
		pointers := p.readList(list.address, limit)
		elements := p.decode(ctx, pointers)
		p.requireSame(slices.Equal(p.readList(list.address, limit), pointers))
		p.requireSame(slices.Equal(p.decode(ctx, pointers), elements))
		p.memory.fail(allValid(elements))
		return elements
	})
}

func (p *Process) readList(address uint64, limit int) (pointers []uint64) {
	list := p.header(address, List, listItems+wordSize)
	items := p.memory.read(list.word(listItems), min(list.word(objectSize), uint64(limit))*wordSize)
	for item := range slices.Chunk(items, wordSize) {
		pointers = append(pointers, item.word(0))
	}
	return pointers
}
