package gpulib

import "github.com/kvscope/kvscope/internal/model"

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

// ErrorTotals count NVLink errors by kind, each from several fields of type F.
// A field that is blank for a while then does not come back as new errors.
type ErrorTotals[F any] struct {
	totals Totals[model.NVLinkError, int]
}

// Add takes the value of each field, or nil where it is blank. It returns nil if all are.
func (e *ErrorTotals[F]) Add(fields map[model.NVLinkError][]F, value func(F) *uint64) (counts map[model.NVLinkError]uint64) {
	if e.totals == nil {
		e.totals = Totals[model.NVLinkError, int]{}
	}
	for kind := range fields {
		parts := map[int]uint64{}
		for i, field := range fields[kind] {
			if n := value(field); n != nil {
				parts[i] = *n
			}
		}
		counts = WithError(counts, kind, e.totals.Add(kind, parts))
	}
	return counts
}

// WithError adds a count, if it is known, to a map that is nil while none is.
func WithError(counts map[model.NVLinkError]uint64, kind model.NVLinkError, n *uint64) map[model.NVLinkError]uint64 {
	if n == nil {
		return counts
	}
	if counts == nil {
		counts = map[model.NVLinkError]uint64{}
	}
	counts[kind] = *n
	return counts
}
