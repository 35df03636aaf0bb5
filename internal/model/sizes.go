package model

import "slices"

// SizeEdges are token counts. Every engine's histograms of sizes are put on these,
// so that they add up whatever the model's length or the operator's own buckets.
var SizeEdges = [...]float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5, 1e6, 2e6, 5e6, 1e7}

// Edge is an index into SizeEdges.
type Edge int

// Edges that have a meaning.
const (
	SingleToken Edge = 0
	// TinyPrompt is 20 tokens: a health check, or what a full cache hit leaves to compute.
	TinyPrompt Edge = 4
	// SmallPrompt is 50 tokens: a chat template makes some 30 of a health check's single word.
	SmallPrompt Edge = 5
	TopEdge          = Edge(len(SizeEdges) - 1)
)

// Tokens is the size at the edge.
func (e Edge) Tokens() float64 { return SizeEdges[e] }

// EdgeBelow returns the lower edge of the bucket that holds a size, or TinyPrompt if that is higher.
func EdgeBelow(tokens float64) Edge {
	upper, _ := slices.BinarySearch(SizeEdges[:], tokens)
	return min(max(Edge(upper)-1, TinyPrompt), TopEdge-1)
}

// Sizes counts, for each Edge, the requests with more tokens than that.
type Sizes [len(SizeEdges)]float64

// SizesOf puts a histogram of tokens per request on the SizeEdges.
func SizesOf(h Histogram) (s Sizes) {
	for i, bound := range SizeEdges {
		s[i] = h.Above(bound)
	}
	return s
}

// Between counts the requests with more tokens than one edge, and at most another.
func (s *Sizes) Between(lower, upper Edge) float64 { return max(0, s[lower]-s[upper]) }
