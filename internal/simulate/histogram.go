package simulate

var (
	tokenBounds   = []float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5}
	secondsBounds = []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5}
	sampleBounds  = []float64{1, 2, 5, 10, 20}
	bytesBounds   = []float64{1 << 21, 1 << 23, 1 << 25, 1 << 27, 1 << 29, 1 << 31, 1 << 33}
)

// Histogram counts observations by bucket. The last bucket has no bound.
type Histogram struct {
	Bounds     []float64
	Buckets    [17]float64
	Count, Sum float64
}

func (h *Histogram) observe(value float64, times int) {
	bucket := 0
	for bucket < len(h.Bounds) && value > h.Bounds[bucket] {
		bucket++
	}
	h.Buckets[bucket] += float64(times)
	h.Count += float64(times)
	h.Sum += value * float64(times)
}
