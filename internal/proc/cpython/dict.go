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
	return retry(ctx, p, func() Contents {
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
func (p *Process) tryContents(ctx context.Context, address uint64, limit int) Contents {
	first := p.readDict(address, limit)
	pointers := slices.Concat(first.keys, first.values)
	objects := p.decode(ctx, pointers)
	for range 2 {
		p.requireSame(p.readDict(address, limit).equal(first))
	}
	p.requireSame(slices.Equal(p.decode(ctx, pointers), objects))
	p.memory.fail(allValid(objects))

	count := len(first.keys)
	return Contents{Keys: objects[:count:count], Values: objects[count:], Len: int(first.used)}
}

// Lookup returns those of the string keys that a dict has. It reads no other value.
func (p *Process) Lookup(ctx context.Context, dict Value, keys ...string) (map[string]Value, error) {
	return retry(ctx, p, func() map[string]Value {
		return p.tryLookup(ctx, keys, func() table { return p.readDict(dict.address, maxNames) })
	})
}

// tryLookup lets the values that are not asked for change as they like.
func (p *Process) tryLookup(ctx context.Context, names []string, read func() table) map[string]Value {
	first := read()
	if first.used > maxNames {
		p.memory.fail(corrupt("%d names are too many to search", first.used))
	}
	chosen, present := p.findNames(ctx, first.keys, names)
	pointers := make([]uint64, len(chosen))
	for n, i := range chosen {
		pointers[n] = first.values[i]
	}
	values := p.decode(ctx, pointers)

	again := read()
	p.requireSame(slices.Equal(again.keys, first.keys) && !slices.ContainsFunc(chosen, func(i int) bool { return again.values[i] != first.values[i] }))
	p.requireSame(slices.Equal(p.decode(ctx, pointers), values))

	found := make(map[string]Value, len(chosen))
	for n, name := range present {
		found[name] = values[n]
	}
	return found
}

// findNames returns those of the names that are among the keys, and their places there. Python keeps one string
// for an attribute's name, in all objects. So the strings that were found last time are tried before hundreds are read.
func (p *Process) findNames(ctx context.Context, keys []uint64, names []string) (places []int, present []string) {
	known := make([]uint64, len(names))
	for n, name := range names {
		known[n] = p.names[name]
		places = append(places, slices.Index(keys, known[n]))
	}
	isNamed := func(key Value, name string) bool { return key.Kind == Str && key.text == name }
	if !slices.Contains(places, -1) && slices.EqualFunc(p.decode(ctx, known), names, isNamed) {
		return places, names
	}

	places = nil
	decoded := p.decode(ctx, keys)
	p.memory.fail(allValid(decoded))
	for i, key := range decoded {
		if key.Kind == Str && slices.Contains(names, key.text) {
			places, present, p.names[key.text] = append(places, i), append(present, key.text), keys[i]
		}
	}
	return places, present
}

// requireSame fails the attempt unless two readings of one thing agree.
func (p *Process) requireSame(same bool) {
	if !same {
		p.memory.fail(ErrUnstable)
	}
}

func allValid(values []Value) error {
	for _, value := range values {
		if value.Kind == Invalid {
			return corrupt("no live object at %#x", value.address)
		}
	}
	return nil
}
