package scraper

import (
	"bytes"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

// startTime comes from the Prometheus client library, so it has no engine's prefix.
const startTime = "process_start_time_seconds"

// vocabulary is an adapter's series, indexed for reading.
type vocabulary struct {
	adapter string
	engine.Series
	spellings []spelling
	// wanted holds the names of the samples, without prefix, that are worth parsing.
	wanted map[string]bool
}

// spelling is an engine.Spelling with its text taken apart. label and value select among the family's series.
type spelling struct {
	engine.Spelling
	family, label, value string
}

var vocabularies = newVocabularies(engines.All)

func newVocabularies(adapters []*engine.Adapter) (all []*vocabulary) {
	for _, adapter := range adapters {
		v := &vocabulary{adapter: adapter.Name, Series: adapter.Series, wanted: map[string]bool{}}
		for family := range v.Infos {
			v.wanted[family] = true
		}
		for _, spelled := range v.Spellings {
			family, selector, _ := strings.Cut(spelled.Text, "{")
			label, value, _ := strings.Cut(selector, "=")
			v.spellings = append(v.spellings, spelling{spelled, family, label, strings.Trim(value, `"}`)})
			for _, suffix := range suffixes[spelled.Shape] {
				v.wanted[family+suffix] = true
			}
		}
		all = append(all, v)
	}
	return all
}

// suffixes are how the names of a shape's samples end. Ray writes a counter with _total, without it, or both ways.
var suffixes = map[model.Shape][]string{
	model.CounterShape:   {"_total", ""},
	model.GaugeShape:     {""},
	model.HistogramShape: {"_bucket", "_sum", "_count"},
}

// cutPrefix returns a line without its engine's prefix. v is nil for a line that is no engine's.
func cutPrefix(line []byte) (rest []byte, v *vocabulary, relayed bool) {
	for _, v := range vocabularies {
		if rest, found := cutAny(line, v.Prefixes); found {
			return rest, v, false
		}
		if rest, found := cutAny(line, v.RelayedPrefixes); found {
			return rest, v, true
		}
	}
	return line, nil, false
}

func cutAny(line []byte, prefixes []string) ([]byte, bool) {
	for _, prefix := range prefixes {
		if rest, found := bytes.CutPrefix(line, []byte(prefix)); found {
			return rest, true
		}
	}
	return line, false
}
