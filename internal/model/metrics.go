package model

// Metrics is one engine's part of a metrics page. A series that the page
// lacks, or gives no usable number for, is absent from the maps.
type Metrics struct {
	// Adapter names the engine whose series they are.
	Adapter string
	Model   string
	// Replica tells apart the Ray Serve replicas that share a page.
	Replica string
	// Rank is the data-parallel rank.
	Rank string
	// Role is empty unless the series name it.
	Role Role

	Counters   map[Series]float64
	Gauges     map[Series]float64
	Histograms map[Series]Histogram

	// NIXL and Cache say that the page has series, under any name, of the NIXL
	// connector and of an offload or LMCache connector.
	NIXL, Cache bool
	// Lazy says that a series appears only once it is first recorded, as under Ray.
	Lazy bool
}

// Page is one reply of a metrics endpoint, ordered by replica and rank.
type Page []Metrics

// Histogram is a Prometheus histogram without its +Inf bucket, which is Count.
type Histogram struct {
	Buckets []Bucket
	Count   float64
	Sum     float64
}

// Bucket counts the observations at or below Bound.
type Bucket struct {
	Bound float64
	Count float64
}

// Above returns how many observations are certainly greater than value.
func (h Histogram) Above(value float64) float64 {
	for _, bucket := range h.Buckets {
		if bucket.Bound >= value {
			return h.Count - bucket.Count
		}
	}
	return 0
}
