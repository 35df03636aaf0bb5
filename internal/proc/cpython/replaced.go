package cpython

import (
	"context"
	"errors"
	"slices"
)

const (
	// glancesPerAttempt come without a pause, since a loop that never sleeps is no calmer later.
	glancesPerAttempt = 24
	// Two lists take turns at one address, so a glance that is held up for two turns can see freed memory, and a second one the same.
	glancesToAgree = 3
)

// glance is the head of a list, and its length.
type glance struct {
	pointers []uint64
	length   uint64
}

func (g glance) equal(other glance) bool {
	return g.length == other.length && slices.Equal(g.pointers, other.pointers)
}

// ListAt returns the first elements, up to limit, and the length of the list that is an attribute of an instance.
// The elements are in Contents.Values.
//
// It is for a list that a busy loop replaces with a filtered copy thousands of times a second. Such a list is gone
// before Attributes has returned it, and its address serves the next. So what must agree is not
// the list but its elements, in several glances during each of which the attribute stood still.
func (p *Process) ListAt(ctx context.Context, object Value, name string, limit int) (Contents, error) {
	return retry(ctx, p, func() Contents {
		keys := p.readInstance(object.address).keys
		at, _ := p.findNames(ctx, keys, []string{name})
		if len(at) == 0 {
			p.memory.fail(corrupt("the object at %#x has no attribute %s", object.address, name))
		}
		var last glance
		for i, agreeing := 0, 0; i < glancesPerAttempt && !p.memory.failed(); i++ {
			switch next, steady := p.glanceAt(object.address, keys[at[0]], limit); {
			case !steady:
			case !next.equal(last):
				last, agreeing = next, 1
			case agreeing+1 < glancesToAgree:
				agreeing++
			default:
				elements := p.decode(ctx, last.pointers)
				p.requireSame(allValid(elements) == nil)
				return Contents{Values: elements, Len: int(last.length)}
			}
		}
		p.memory.fail(ErrUnstable)
		return Contents{}
	})
}

// glanceAt is not steady if the list was replaced or freed meanwhile.
func (p *Process) glanceAt(object, key uint64, limit int) (seen glance, steady bool) {
	attribute := func() uint64 {
		t := p.readInstance(object)
		if at := slices.Index(t.keys, key); at >= 0 {
			return t.values[at]
		}
		return 0
	}
	list := attribute()
	seen = p.readList(list, limit)
	steady = attribute() == list && p.readList(list, limit).equal(seen) && !p.memory.failed()
	if errors.Is(p.memory.err, ErrCorrupt) {
		p.memory.err = nil
	}
	return seen, steady
}
