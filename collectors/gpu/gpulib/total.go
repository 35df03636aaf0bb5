package gpulib

// Total is a counter that never falls or leaps, made of parts that come, go, wrap
// and are reset. It starts at the sum of the first parts that it sees.
type Total[K comparable] struct {
	sum  uint64
	last map[K]uint64
}

// Add takes the parts as they stand now, and keeps the map. It returns the total,
// or nil if there are no parts. A part that is new or has fallen counts from here on.
func (t *Total[K]) Add(parts map[K]uint64) *uint64 {
	if len(parts) == 0 {
		return nil
	}
	for key, now := range parts {
		if before, known := t.last[key]; (known || t.last == nil) && now > before {
			t.sum += now - before
		}
	}
	t.last = parts
	return new(t.sum)
}

// Totals is a Total for each name.
type Totals[N, K comparable] map[N]*Total[K]

// Add is Total.Add for the one of that name.
func (t Totals[N, K]) Add(name N, parts map[K]uint64) *uint64 {
	if t[name] == nil {
		t[name] = &Total[K]{}
	}
	return t[name].Add(parts)
}
