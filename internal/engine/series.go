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
	// Owner says whose a sample is. The samples of one owner and spelling are summed, so
	// it returns false for one that only repeats another, as each tensor-parallel rank's may.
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
}

// Sign shows a connector by how the names of its series begin, so that it is noticed even if they have been renamed.
type Sign struct {
	// Prefix follows the engine's own. A Foreign one is a library's, stands by itself, and marks all engines of the scrape.
	Prefix  string
	Foreign bool
	Mark    func(*model.Metrics)
}

// Labels returns the value of one of a sample's labels, or nothing.
type Labels func(name string) string

// Owner is one of the engines that share an endpoint. Its fields are those of model.Metrics.
type Owner struct{ Model, Replica, Rank string }
