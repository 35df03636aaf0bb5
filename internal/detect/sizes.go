package detect

import (
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// edges are the bounds of vLLM's histograms of tokens per request.
var edges = [...]float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5, 1e6, 2e6, 5e6, 1e7}

// edge is an index into edges.
type edge int

const (
	oneToken edge = 0
	// tinyPrompt is 20 tokens: health checks, and what a full cache hit leaves to compute.
	tinyPrompt edge = 4
	// smallPrompt is 50 tokens.
	smallPrompt edge = 5
	topEdge          = edge(len(edges) - 1)
)

// edgeBelow returns the lower edge of the bucket that holds a size, or tinyPrompt if that is higher.
func edgeBelow(tokens float64) edge {
	upper, _ := slices.BinarySearch(edges[:], tokens)
	return min(max(edge(upper)-1, tinyPrompt), topEdge-1)
}

// sizes is a histogram of tokens per request. Every engine's is put on the same
// edges, so that they add up whatever the model's length or custom buckets.
type sizes struct {
	// above counts the requests with more tokens than each edge.
	above [len(edges)]float64
}

func sizesOf(h model.Histogram) (s sizes) {
	for i, bound := range edges {
		s.above[i] = h.Above(bound)
	}
	return s
}

// between counts the requests with more tokens than one edge, and at most another.
func (s *sizes) between(lower, upper edge) float64 { return max(0, s.above[lower]-s.above[upper]) }

func (s *sizes) addScaled(other *sizes, factor float64) {
	for i := range s.above {
		s.above[i] += factor * other.above[i]
	}
}
