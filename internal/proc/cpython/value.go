package cpython

import "math"

// Kind is the type of a Value.
type Kind uint8

// Kinds of value. Str, Bytes, Int, List and Dict include their subclasses.
const (
	// Absent is the kind of the zero Value, such as an attribute that is not there.
	Absent Kind = iota
	// Invalid is what a pointer to something other than a live object gives.
	Invalid
	None
	Bool
	Int
	Float
	Str
	Bytes
	List
	Set
	Dict
	// Other is any other object, or an int beyond 64 bits.
	Other
)

// Value is the content of a scalar, or a reference to any other object. A
// reference does not keep its object alive, so it is for use at once.
type Value struct {
	Kind    Kind
	address uint64
	bits    uint64
	text    string
}

// Int returns an Int, and otherwise zero.
func (v Value) Int() int64 {
	if v.Kind != Int {
		return 0
	}
	return int64(v.bits)
}

// Number returns a Float or an Int.
func (v Value) Number() (float64, bool) {
	if v.Kind == Float {
		return math.Float64frombits(v.bits), true
	}
	return float64(v.Int()), v.Kind == Int
}

// Text returns a Str or Bytes, cut after MaxText characters, and otherwise nothing.
func (v Value) Text() string { return v.text }

// Truth returns what Python's bool() makes of a scalar.
func (v Value) Truth() (truth, ok bool) {
	switch v.Kind {
	case None, Bool, Str, Bytes:
		return v.bits != 0 || v.text != "", true
	default:
		number, ok := v.Number()
		return number != 0, ok
	}
}
