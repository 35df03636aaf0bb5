package model

import "time"

// Extra holds the readings of the sources that have no field of their own, by name.
type Extra map[string]Reading[any]

// Key is the name of such a source, with the type of its value. A key that a detector uses is declared in this package.
type Key[T any] string

// In returns the source's reading. It is down if the source was never read, as in a recording that lacks it.
func (k Key[T]) In(extra Extra) Reading[T] { return Typed[T](extra[string(k)]) }

// Typed returns a reading with the type that its value is known to have.
func Typed[T any](reading Reading[any]) Reading[T] {
	value, _ := reading.Value.(T) // it is nil until the first success
	return Reading[T]{Value: value, Time: reading.Time, Failure: reading.Failure}
}

// Cost is how long the latest read of a source took, and whether it gave a value.
type Cost struct {
	Duration time.Duration
	Success  bool
}
