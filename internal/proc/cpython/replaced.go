package cpython

import (
	"context"
	"errors"
	"slices"
)

// glancesPerAttempt come without a pause, since a loop that never sleeps is no calmer later.
const glancesPerAttempt = 16

// glance is the head of a list, and its length.
type glance struct {
	pointers []uint64
	length   uint64
}

// ListAt returns the first elements, up to limit, and the length of the list that is an attribute of an instance.
// The elements are in Contents.Values, and one that has been freed since is Invalid.
//
// It is for a list that a busy loop replaces with a filtered copy thousands of times a second. Such a list is gone
// before Attributes has returned it, and its address serves the next. So what must agree is not
// the list but its elements, in two glances during each of which the attribute stood still.
func (p *Process) ListAt(ctx context.Context, object Value, name string, limit int) (Contents, error) {
	return retry(ctx, p, func() Contents {
		keys := p.readInstance(object.address).keys
		at, _ := p.findNames(ctx, keys, []string{name})
		if len(at) == 0 {
			p.memory.fail(corrupt("the object at %#x has no attribute %s", object.address, name))
		}
		var last *glance
		for i := 0; i < glancesPerAttempt && !p.memory.failed(); i++ {
			next := p.glanceAt(object.address, keys[at[0]], limit)
			switch {
			case next == nil:
			case last != nil && last.length == next.length && slices.Equal(last.pointers, next.pointers):
				return Contents{Values: p.decode(ctx, next.pointers), Len: int(next.length)}
			default:
				last = next
			}
		}
		p.memory.fail(ErrUnstable)
		return Contents{}
	})
}

// glanceAt returns nil if the list was replaced or freed meanwhile.
func (p *Process) glanceAt(object, key uint64, limit int) *glance {
	attribute := func() uint64 {
		t := p.readInstance(object)
		if at := slices.Index(t.keys, key); at >= 0 {
			return t.values[at]
		}
		return 0
	}
	list := attribute()
	seen := p.readList(list, limit)
	if attribute() == list && !p.memory.failed() {
		return &seen
	}
	if errors.Is(p.memory.err, ErrCorrupt) {
		p.memory.err = nil
	}
	return nil
}
