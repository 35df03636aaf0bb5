package rule

import "cmp"

// defaultLimit is far more than the processes, logging calls or peers of one log.
const defaultLimit = 1 << 10

// Recent is a map that keeps at least its last Limit keys, and at most twice as many. Its zero value is ready for use.
type Recent[K comparable, V any] struct {
	Limit        int
	newer, older map[K]V
}

// Get returns the zero value for a key that is not known.
func (r *Recent[K, V]) Get(key K) V {
	if value, ok := r.newer[key]; ok {
		return value
	}
	return r.older[key]
}

// Put returns how many keys it forgot to make room.
func (r *Recent[K, V]) Put(key K, value V) (forgotten int64) {
	if _, known := r.newer[key]; !known && len(r.newer) >= cmp.Or(r.Limit, defaultLimit) {
		forgotten = int64(len(r.older))
		clear(r.older)
		r.newer, r.older = r.older, r.newer
	}
	if r.newer == nil {
		r.newer = map[K]V{}
	}
	r.newer[key] = value
	return forgotten
}
