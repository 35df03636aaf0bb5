package canary

import (
	"slices"
	"strings"
	"testing"
)

type memory []byte

func (m memory) ReadAt(p []byte, offset int64) (int, error)  { return copy(p, m[offset:]), nil }
func (m memory) WriteAt(p []byte, offset int64) (int, error) { return copy(m[offset:], p), nil }

// arrive returns a buffer into which the segments of another were copied.
func arrive(t *testing.T, s shape) memory {
	from, to := make(memory, s.span()), make(memory, s.span())
	if s.fill(from, "seed", source) != nil || s.fill(to, "seed", blank) != nil {
		t.Fatal("cannot fill")
	}
	var moved, end int64
	for _, segment := range s.segments() {
		if segment.Local <= end {
			t.Fatalf("%v: NIXL would merge %v", s, segment)
		}
		end = segment.Local + segment.Length
		moved += int64(copy(to[segment.Local:end], from[segment.Remote:]))
	}
	if err := s.check(to, "seed", received); err != nil || moved != s.Bytes {
		t.Errorf("%v: moved %d bytes: %v", s, moved, err)
	}
	return to
}

func TestShapesAcrossChunks(t *testing.T) {
	for _, s := range []shape{{1, 1}, {2<<20 - 2*gap - 100, 2}, {1<<20 - gap - 1, 1}, {9999, 5000}, {3 << 20, 1001}} {
		if s.check(arrive(t, s), "other seed", received) == nil {
			t.Errorf("%v: stale bytes pass", s)
		}
	}
}

func TestEveryByteIsChecked(t *testing.T) {
	s := shape{100, 3}
	intact := arrive(t, s)
	for i := range intact {
		spoilt := slices.Clone(intact)
		spoilt[i] ^= 0x80
		if s.check(spoilt, "seed", received) == nil {
			t.Fatalf("byte %d is not checked", i)
		}
	}
	_ = s.fill(intact, "seed", blank)
	if err := s.check(intact, "seed", received); err == nil || !strings.HasSuffix(err.Error(), "in all: 100") {
		t.Errorf("when nothing arrives: %v", err)
	}
}
