package classify

import "hash/maphash"

// recent is a map that keeps at least its last limit keys, and at most twice as many.
type recent[K comparable, V any] struct {
	limit        int
	newer, older map[K]V
}

func (r *recent[K, V]) get(key K) (V, bool) {
	if value, ok := r.newer[key]; ok {
		return value, true
	}
	value, ok := r.older[key]
	return value, ok
}

// put returns how many keys it forgot to make room.
func (r *recent[K, V]) put(key K, value V) (forgotten int64) {
	if _, known := r.newer[key]; !known && len(r.newer) >= r.limit {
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

// The seed is secret, so that no client can choose an id that collides with another's.
var requestSeed = maphash.MakeSeed()

// hashRequest stands for an id of any length in eight bytes.
func hashRequest(ledger, id string) uint64 {
	return maphash.Comparable(requestSeed, [2]string{ledger, id})
}
