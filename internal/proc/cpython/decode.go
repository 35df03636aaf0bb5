package cpython

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
)

// MaxText is the number of characters after which a string is cut.
const MaxText = 256

const (
	// objectPrefix is read of every object. It holds any number, and a request id with its text.
	objectPrefix = 128

	// An int64 takes up to maxDigits.
	digitSize, digitBits, maxDigits = 4, 30, 3
)

// decode reads objects in a batch. One that is malformed costs only its own Value.
func (p *Process) decode(ctx context.Context, addresses []uint64) []Value {
	values := make([]Value, len(addresses))
	p.memory.gather(ctx, addresses, objectPrefix, func(i int, object block) {
		values[i] = p.decodeObject(addresses[i], object)
		if errors.Is(p.memory.err, ErrCorrupt) {
			values[i], p.memory.err = Value{Kind: Invalid}, nil
		}
		values[i].address = addresses[i]
	})
	return values
}

func (p *Process) decodeObject(address uint64, object block) Value {
	// The first word counts references.
	if address%wordSize != 0 || len(object) < 2*wordSize || object.word(0) == 0 {
		return Value{Kind: Invalid}
	}
	if address == p.none {
		return Value{Kind: None}
	}
	switch kind := p.kindOf(object.word(objectType)); kind {
	case Float:
		if len(object) < floatValue+wordSize {
			return Value{Kind: Invalid}
		}
		return Value{Kind: Float, bits: object.word(floatValue)}
	case Int, Bool:
		return p.decodeInt(kind, object)
	case Str:
		return p.decodeStr(address, object)
	case Bytes:
		if len(object) < bytesValue {
			return Value{Kind: Invalid}
		}
		return Value{Kind: Bytes, text: string(p.content(address, object, address+bytesValue, min(object.word(objectSize), MaxText)))}
	default:
		return Value{Kind: kind}
	}
}

// content returns size bytes at start, from what has been read of the object at address if they lie in that.
func (p *Process) content(address uint64, object block, start, size uint64) block {
	if offset := start - address; offset < objectPrefix && offset+size <= uint64(len(object)) {
		return object[offset : offset+size]
	}
	return p.memory.read(start, size)
}

// decodeInt reads digits of 30 bits. Up to 3.11 their count is ob_size, negated for a negative number.
// From 3.12 it is above three bits of lv_tag, whose lowest two give the sign:
// https://github.com/python/cpython/blob/v3.14.8/Include/cpython/longintrepr.h.
func (p *Process) decodeInt(kind Kind, object block) Value {
	if len(object) < intDigits {
		return Value{Kind: Invalid}
	}
	size := object.word(objectSize)
	digits, negative := size, int64(size) < 0
	if p.layout.taggedInts {
		digits, negative = size>>3, size&3 == 2
	} else if negative {
		digits = -size
	}
	if digits > maxDigits {
		return Value{Kind: Other}
	}
	if uint64(len(object)) < intDigits+digits*digitSize {
		return Value{Kind: Invalid}
	}
	var magnitude uint64
	for i := digits; i > 0; i-- {
		if magnitude > math.MaxInt64>>digitBits {
			return Value{Kind: Other}
		}
		magnitude = magnitude<<digitBits | uint64(object.half(intDigits+(i-1)*digitSize))
	}
	if negative {
		magnitude = -magnitude
	}
	return Value{Kind: kind, bits: magnitude}
}

// decodeStr reads the forms of https://github.com/python/cpython/blob/v3.14.8/Include/cpython/unicodeobject.h.
func (p *Process) decodeStr(address uint64, object block) Value {
	const compactBit, asciiBit = 1 << 5, 1 << 6
	if uint64(len(object)) < p.layout.asciiSize {
		return Value{Kind: Invalid}
	}
	length, state := object.word(strLength), object[strState]
	width := uint64(state >> 2 & 7) // state.kind
	if int64(length) < 0 || width != 1 && width != 2 && width != 4 {
		return Value{Kind: Invalid}
	}

	start, size := address+p.layout.compactSize, min(length, MaxText)*width
	if state&compactBit == 0 {
		// An instance of a subclass has a pointer in the place of its text.
		start = p.memory.word(start)
	} else if state&asciiBit != 0 {
		start = address + p.layout.asciiSize
	}
	data := p.content(address, object, start, size)
	if state&asciiBit != 0 {
		return Value{Kind: Str, text: string(data)}
	}
	var text strings.Builder
	for unit := range slices.Chunk(data, int(width)) {
		var point [4]byte
		copy(point[:], unit)
		text.WriteRune(rune(binary.LittleEndian.Uint32(point[:])))
	}
	return Value{Kind: Str, text: text.String()}
}
