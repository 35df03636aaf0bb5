package cpython

import (
	"context"
	"slices"
)

// Attributes returns those of the named attributes that an instance or a module
// has itself: not those of its class, nor slots. It reads no other value.
// Anything but such an object has none.
func (p *Process) Attributes(ctx context.Context, object Value, names ...string) (map[string]Value, error) {
	if object.Kind != Other {
		return nil, allValid([]Value{object})
	}
	return retry(ctx, p, func() map[string]Value {
		return p.tryLookup(ctx, names, func() table { return p.readInstance(object.address) })
	})
}

// StillHas reports whether each of the values that Attributes gave is still some attribute of the instance. It reads none of them.
func (p *Process) StillHas(ctx context.Context, object Value, values ...Value) bool {
	has, _ := retry(ctx, p, func() bool { // an error is a no
		now := p.readInstance(object.address).values
		return !slices.ContainsFunc(values, func(value Value) bool { return value.Kind != Absent && !slices.Contains(now, value.address) })
	})
	return has
}

func (p *Process) readInstance(address uint64) table {
	class := p.header(address, Other, 2*wordSize).word(objectType)
	switch dict, values := p.findStorage(address, p.types[class]); {
	case dict != 0:
		return p.readDict(dict, maxNames)
	case values != 0:
		return p.readSplit(p.readEntries(p.memory.word(class+p.layout.sharedKeys)), values)
	}
	return table{}
}

// findStorage returns an instance's dict, or else its bare values, or neither. See MANAGED_DICT_OFFSET and
// _PyObject_InlineValues in https://github.com/python/cpython/blob/v3.14.8/Include/internal/pycore_object.h.
func (p *Process) findStorage(address uint64, class typeInfo) (dict, values uint64) {
	const (
		dictBefore, valuesBefore = 3 * wordSize, 4 * wordSize
		validByte                = 3 // PyDictValues.valid
	)
	style := p.layout.instances
	if style == dictAtOffset || class.flags&flagManagedDict == 0 {
		if class.dictOffset > 0 {
			dict = p.memory.word(address + uint64(class.dictOffset))
		}
		return dict, 0
	}

	if style == inlineValues && class.flags&flagInlineValues != 0 {
		values = address + class.basicSize
		if head := p.memory.read(values, wordSize); head[validByte] != 0 {
			return 0, values
		}
	}
	dict = p.memory.word(address - dictBefore)
	switch {
	case style == taggedPointer && dict&1 != 0:
		return 0, dict + 1
	case style == twoPointers && dict == 0:
		return 0, p.memory.word(address - valuesBefore)
	}
	return dict, 0
}
