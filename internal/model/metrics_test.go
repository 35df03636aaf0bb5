package model

import "testing"

func TestHistogramAboveCountsOnlyWhatIsCertain(t *testing.T) {
	h := Histogram{Count: 10, Buckets: []Bucket{{Bound: 100, Count: 4}, {Bound: 200, Count: 7}}}
	for value, want := range map[float64]float64{0: 6, 100: 6, 101: 3, 200: 3, 201: 0} {
		if got := h.Above(value); got != want {
			t.Errorf("Above(%v) = %v, want %v", value, got, want)
		}
	}
}
