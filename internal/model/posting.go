package model

// PostingHarms reports whether a mean transfer has so many descriptors, after merging, that posting them takes most of its time.
func PostingHarms(descriptors, postSeconds, transferSeconds float64) bool {
	// A list is very long from here on, and a post is felt from here on.
	const longList, longPost = 10_000, 0.01
	return descriptors >= longList && postSeconds >= longPost && postSeconds > transferSeconds/2
}
