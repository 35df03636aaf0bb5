// Package bufferpool keeps one large buffer for its next user. A sync.Pool would
// lose it: kvscope collects garbage more often than it uses most of them.
package bufferpool

import "sync/atomic"

// Slot holds at most one T. Its zero value is empty.
type Slot[T any] struct{ kept atomic.Pointer[T] }

// Take returns the kept T as it was left, or else a zero one.
func (s *Slot[T]) Take() *T {
	if kept := s.kept.Swap(nil); kept != nil {
		return kept
	}
	return new(T)
}

// Keep takes over a T.
func (s *Slot[T]) Keep(value *T) { s.kept.Store(value) }
