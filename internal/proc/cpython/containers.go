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
		pointers := p.readList(list.address, limit).pointers
		elements := p.decode(ctx, pointers)
		p.requireSame(slices.Equal(p.readList(list.address, limit).pointers, pointers))
		p.requireSame(slices.Equal(p.decode(ctx, pointers), elements))
		p.memory.fail(allValid(elements))
		return elements
	})
}

func (p *Process) readList(address uint64, limit int) (head glance) {
	list := p.header(address, List, listItems+wordSize)
	items := p.memory.read(list.word(listItems), min(list.word(objectSize), uint64(limit))*wordSize)
	for item := range slices.Chunk(items, wordSize) {
		head.pointers = append(head.pointers, item.word(0))
	}
	head.length = min(list.word(objectSize), math.MaxInt32)
	return head
}

// Members returns some members of a set, up to limit, and its size.
func (p *Process) Members(ctx context.Context, set Value, limit int) (Contents, error) {
	return retry(ctx, p, func() Contents {
		pointers := p.readSet(set.address)
		first := pointers[:min(len(pointers), limit)]
		members := p.decode(ctx, first)
		p.requireSame(slices.Equal(p.readSet(set.address), pointers))
		p.requireSame(slices.Equal(p.decode(ctx, first), members))
		p.memory.fail(allValid(members))
		return Contents{Keys: members, Len: len(pointers)}
	})
}

// readSet reads the table of https://github.com/python/cpython/blob/v3.14.8/Include/cpython/setobject.h.
func (p *Process) readSet(address uint64) (pointers []uint64) {
	// An entry is a key and its hash. The hash of a deleted one is -1.
	const entrySize, deleted, maxEntries = 2 * wordSize, math.MaxUint64, 1 << 16
	set := p.header(address, Set, setTable+wordSize)
	if set.word(setMask) >= maxEntries {
		p.memory.fail(corrupt("the set at %#x has over %d entries", address, maxEntries))
		return nil
	}
	for entry := range slices.Chunk(p.memory.read(set.word(setTable), (set.word(setMask)+1)*entrySize), entrySize) {
		if entry.word(0) != 0 && entry.word(wordSize) != deleted {
			pointers = append(pointers, entry.word(0))
		}
	}
	p.requireSame(uint64(len(pointers)) == set.word(setUsed))
	return pointers
}
