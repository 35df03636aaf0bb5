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
	return retry(ctx, p, func() (int, error) {
		object, err := p.header(container.address, container.Kind, offset+wordSize)
		if err != nil {
			return 0, err
		}
		if object.word(offset) > math.MaxInt32 {
			return 0, corrupt("the object at %#x has an impossible size", container.address)
		}
		return int(object.word(offset)), nil
	})
}

// Elements returns the first elements of a list, up to limit.
func (p *Process) Elements(ctx context.Context, list Value, limit int) ([]Value, error) {
	return retry(ctx, p, func() ([]Value, error) {
		pointers, err := p.readList(list.address, limit)
		if err != nil {
			return nil, err
		}
		elements, err := p.decode(ctx, pointers)
		if err != nil {
			return nil, err
		}
		again, err := p.readList(list.address, limit)
		if err != nil {
			return nil, err
		}
		if !slices.Equal(again, pointers) {
			return nil, ErrUnstable
		}
		if err := p.confirm(ctx, pointers, elements); err != nil {
			return nil, err
		}
		return elements, allValid(elements)
	})
}

func (p *Process) readList(address uint64, limit int) ([]uint64, error) {
	list, err := p.header(address, List, listItems+wordSize)
	if err != nil {
		return nil, err
	}
	items, err := p.memory.read(list.word(listItems), min(list.word(objectSize), uint64(limit))*wordSize)
	var pointers []uint64
	for item := range slices.Chunk(items, wordSize) {
		pointers = append(pointers, item.word(0))
	}
	return pointers, err
}
