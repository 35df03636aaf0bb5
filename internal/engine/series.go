package engine

import (
	"github.com/kvscope/kvscope/internal/model"
)

// Series says how an engine writes its metrics.
type Series struct {
	// Prefixes begin their names. RelayedPrefixes do so where another process
	// serves them, and shows a series only once it has been recorded.
	Prefixes, RelayedPrefixes []string
	// Spellings are all that is read. Where a series has several, the first that
	// a scrape has wins: twins are exported side by side, and must not be summed.
	Spellings []Spelling
	// Infos read the families whose labels are settings.
	Infos map[string]func(Labels, *model.Metrics)
	Signs []Sign
	// Owner says whose a sample is. The samples of one engine and spelling are summed, so it returns false for a part of another.
	Owner func(Labels) (Owner, bool)
	// Missing says why a reply may have none of them.
	Missing string
}

// Spelling is one way in which an engine writes a series.
type Spelling struct {
	Series model.Series
	Shape  model.Shape
	// Text is a family, without prefix or suffix, or family{label="value"} for a part of one.
	Text string
	// Unit is the size of its unit in bytes or seconds, where that is not 1.
	Unit float64
	Over Over
}

// Over says how the samples of an engine's ranks make one value.
type Over int

// Ways to join samples.
const (
	// Shards sums over one copy of each shard, and so counts each request once.
	Shards Over = iota
	MeanOfShards
	AllRanks
)

// Sign shows a connector by how the names of its series begin, so that it is noticed even if they have been renamed.
type Sign struct {
	// Prefix follows the engine's own. A Foreign one is a library's, stands by itself, and marks all engines of the scrape.
	Prefix  string
	Foreign bool
	Mark    func(*model.Metrics)
}

// Labels returns the value of one of a sample's labels, or nothing.
type Labels func(name string) string

// Owner is where a sample comes from.
type Owner struct {
	// These tell apart the engines that share an endpoint, as in model.Metrics.
	Model, Replica, Rank string
	// A Shard serves a part of an engine's requests. Its ranks each count them, and Copy numbers those.
	Shard string
	Copy  int
}
