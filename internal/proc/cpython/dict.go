package cpython

import (
	"context"
	"slices"
)

// maxNames bounds a dict or an instance that is searched by name.
const maxNames = 1 << 12

// Contents is a state that a dict had.
type Contents struct {
	// Keys and Values are those of the first entries, in order.
	Keys, Values []Value
	// Len counts all entries.
	Len int
}

// Contents reads the first entries of a dict, up to limit. If the dict is never
// left alone for as long as that takes, it settles for fewer of them.
func (p *Process) Contents(ctx context.Context, dict Value, limit int) (Contents, error) {
	// After fullAttempts the limit halves at each, down to what is read between two steps of an engine.
	const fullAttempts, fewest = 5, 256
	attempts := 0
	return retry(ctx, p, func() (Contents, error) {
		attempts++
		if attempts > fullAttempts && limit > fewest {
			limit = max(limit/2, fewest)
		}
		return p.tryContents(ctx, dict.address, limit)
	})
}

// tryContents makes two passes. Equal pointers alone would prove little: a freed
// float or string is reused at once, often for the same slot. So the objects are
// read before and after, which shows that each kept its content in between. In
// that time the table is read twice; if it is the same, there was an instant
// between those two reads at which the dict had all these entries.
//
// What could still deceive is a change that is undone to the last bit within one
// attempt. Up to 3.13 the version tag shows even that. In 3.14 it takes a dict
// whose entries return to earlier values, which ids and deadlines never do.
func (p *Process) tryContents(ctx context.Context, address uint64, limit int) (Contents, error) {
	first, err := p.readDict(address, limit)
	if err != nil {
		return Contents{}, err
	}
	pointers := slices.Concat(first.keys, first.values)
	objects, err := p.decode(ctx, pointers)
	if err != nil {
		return Contents{}, err
	}

	for range 2 {
		again, err := p.readDict(address, limit)
		if err != nil {
			return Contents{}, err
		}
		if !again.equal(first) {
			return Contents{}, ErrUnstable
		}
	}
	if err := p.confirm(ctx, pointers, objects); err != nil {
		return Contents{}, err
	}

	count := len(first.keys)
	return Contents{Keys: objects[:count:count], Values: objects[count:], Len: int(first.used)}, allValid(objects)
}

// Lookup returns those of the string keys that a dict has. It reads no other value.
func (p *Process) Lookup(ctx context.Context, dict Value, keys ...string) (map[string]Value, error) {
	return retry(ctx, p, func() (map[string]Value, error) {
		return p.tryLookup(ctx, keys, func() (table, error) { return p.readDict(dict.address, maxNames) })
	})
}

// tryLookup lets the values that are not asked for change as they like.
func (p *Process) tryLookup(ctx context.Context, names []string, read func() (table, error)) (map[string]Value, error) {
	first, err := read()
	if err != nil {
		return nil, err
	}
	if first.used > maxNames {
		return nil, corrupt("%d names are too many to search", first.used)
	}
	keys, err := p.decode(ctx, first.keys)
	if err != nil {
		return nil, err
	}
	var chosen []int
	var pointers []uint64
	for i, key := range keys {
		if key.Kind == Str && slices.Contains(names, key.text) {
			chosen, pointers = append(chosen, i), append(pointers, first.values[i])
		}
	}
	values, err := p.decode(ctx, pointers)
	if err != nil {
		return nil, err
	}

	again, err := read()
	if err != nil {
		return nil, err
	}
	if !slices.Equal(again.keys, first.keys) || slices.ContainsFunc(chosen, func(i int) bool { return again.values[i] != first.values[i] }) {
		return nil, ErrUnstable
	}
	if err := p.confirm(ctx, pointers, values); err != nil {
		return nil, err
	}

	found := make(map[string]Value, len(chosen))
	for n, i := range chosen {
		found[keys[i].text] = values[n]
	}
	return found, allValid(keys)
}

// confirm reads objects again, and fails unless they are as before.
func (p *Process) confirm(ctx context.Context, pointers []uint64, before []Value) error {
	after, err := p.decode(ctx, pointers)
	if err == nil && !slices.Equal(before, after) {
		return ErrUnstable
	}
	return err
}

func allValid(values []Value) error {
	for _, value := range values {
		if value.Kind == Invalid {
			return corrupt("no live object at %#x", value.address)
		}
	}
	return nil
}
