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
	topEdge         = edge(len(edges) - 1)
)

// edgeAtLeast returns the lowest edge at or above tokens.
func edgeAtLeast(tokens float64) edge {
	i, _ := slices.BinarySearch(edges[:], tokens)
	return min(edge(i), topEdge)
}

// edgeAtMost returns the highest edge at or below tokens.
func edgeAtMost(tokens float64) edge {
	e := edgeAtLeast(tokens)
	if edges[e] > tokens && e > 0 {
		e--
	}
	return e
}

// sizes is a histogram of tokens per request. Every engine's is put on the same
// edges, so that they add up whatever the model's length or custom buckets.
type sizes struct {
	// above counts the requests with more tokens than each edge.
	above [len(edges)]float64
	// single counts the requests with one token or none.
	single, tokens float64
}

func sizesOf(h model.Histogram) sizes {
	s := sizes{single: h.Count - h.Above(1), tokens: h.Sum}
	for i, bound := range edges {
		s.above[i] = h.Above(bound)
	}
	return s
}

// bucket counts the requests between an edge and the next.
func (s *sizes) bucket(e edge) float64 {
	if e == topEdge {
		return s.above[e]
	}
	return s.above[e] - s.above[e+1]
}

// tokensAbove estimates the tokens of the requests above floor, taking each of
// the others to lie this far, from 0 to 1, up its bucket.
func (s *sizes) tokensAbove(floor edge, fill float64) float64 {
	tokens := s.tokens - s.single*fill
	for e := range floor {
		tokens -= s.bucket(e) * (edges[e] + fill*(edges[e+1]-edges[e]))
	}
	return tokens
}

// leastTokensAbove is the fewest tokens that the requests above floor can have.
func (s *sizes) leastTokensAbove(floor edge) float64 {
	var byCount float64
	for e := floor; e <= topEdge; e++ {
		byCount += s.bucket(e) * edges[e]
	}
	return max(byCount, s.tokensAbove(floor, 1))
}

func (s *sizes) addScaled(other *sizes, factor float64) {
	for i := range s.above {
		s.above[i] += factor * other.above[i]
	}
	s.single += factor * other.single
	s.tokens += factor * other.tokens
}
