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
func (p *Process) decode(ctx context.Context, addresses []uint64) ([]Value, error) {
	values := make([]Value, len(addresses))
	err := p.memory.gather(ctx, addresses, objectPrefix, func(i int, object block) error {
		value, err := p.decodeObject(addresses[i], object)
		if errors.Is(err, ErrCorrupt) {
			value, err = Value{Kind: Invalid}, nil
		}
		value.address = addresses[i]
		values[i] = value
		return err
	})
	return values, err
}

func (p *Process) decodeObject(address uint64, object block) (Value, error) {
	// The first word counts references.
	if address%wordSize != 0 || len(object) < 2*wordSize || object.word(0) == 0 {
		return Value{}, ErrCorrupt
	}
	if address == p.none {
		return Value{Kind: None}, nil
	}
	kind, err := p.kindOf(object.word(objectType))
	if err != nil {
		return Value{}, err
	}
	switch kind {
	case Float:
		if len(object) < floatValue+wordSize {
			return Value{}, ErrCorrupt
		}
		return Value{Kind: Float, bits: object.word(floatValue)}, nil
	case Int, Bool:
		return p.decodeInt(kind, object)
	case Str:
		return p.decodeStr(address, object)
	case Bytes:
		return p.decodeBytes(address, object)
	default:
		return Value{Kind: kind}, nil
	}
}

func (p *Process) decodeBytes(address uint64, object block) (Value, error) {
	if len(object) < bytesValue {
		return Value{}, ErrCorrupt
	}
	size := min(object.word(objectSize), MaxText)
	if bytesValue+size <= uint64(len(object)) {
		return Value{Kind: Bytes, text: string(object[bytesValue : bytesValue+size])}, nil
	}
	data, err := p.memory.read(address+bytesValue, size)
	return Value{Kind: Bytes, text: string(data)}, err
}

// decodeInt reads digits of 30 bits. Up to 3.11 their count is ob_size, negated for a negative number.
// From 3.12 it is above three bits of lv_tag, whose lowest two give the sign:
// https://github.com/python/cpython/blob/v3.14.8/Include/cpython/longintrepr.h.
func (p *Process) decodeInt(kind Kind, object block) (Value, error) {
	if len(object) < intDigits {
		return Value{}, ErrCorrupt
	}
	size := object.word(objectSize)
	digits, negative := size, int64(size) < 0
	if p.layout.taggedInts {
		digits, negative = size>>3, size&3 == 2
	} else if negative {
		digits = -size
	}
	if digits > maxDigits {
		return Value{Kind: Other}, nil
	}
	if uint64(len(object)) < intDigits+digits*digitSize {
		return Value{}, ErrCorrupt
	}
	var magnitude uint64
	for i := digits; i > 0; i-- {
		if magnitude > math.MaxInt64>>digitBits {
			return Value{Kind: Other}, nil
		}
		magnitude = magnitude<<digitBits | uint64(object.half(intDigits+(i-1)*digitSize))
	}
	if negative {
		magnitude = -magnitude
	}
	return Value{Kind: kind, bits: magnitude}, nil
}

// decodeStr reads the forms of https://github.com/python/cpython/blob/v3.14.8/Include/cpython/unicodeobject.h.
func (p *Process) decodeStr(address uint64, object block) (Value, error) {
	const compactBit, asciiBit = 1 << 5, 1 << 6
	if uint64(len(object)) < p.layout.asciiSize {
		return Value{}, ErrCorrupt
	}
	length, state := object.word(strLength), object[strState]
	width := uint64(state >> 2 & 7) // state.kind
	if int64(length) < 0 || width != 1 && width != 2 && width != 4 {
		return Value{}, ErrCorrupt
	}

	var err error
	start, size := address+p.layout.compactSize, min(length, MaxText)*width
	if state&compactBit == 0 {
		// An instance of a subclass has a pointer in the place of its text.
		start, err = p.memory.word(start)
		if err != nil {
			return Value{}, err
		}
	} else if state&asciiBit != 0 {
		start = address + p.layout.asciiSize
	}
	var data block
	if offset := start - address; offset < objectPrefix && offset+size <= uint64(len(object)) {
		data = object[offset : offset+size]
	} else {
		data, err = p.memory.read(start, size)
	}
	if err != nil {
		return Value{}, err
	}

	if state&asciiBit != 0 {
		return Value{Kind: Str, text: string(data)}, nil
	}
	var text strings.Builder
	for unit := range slices.Chunk(data, int(width)) {
		var point [4]byte
		copy(point[:], unit)
		text.WriteRune(rune(binary.LittleEndian.Uint32(point[:])))
	}
	return Value{Kind: Str, text: text.String()}, nil
}
