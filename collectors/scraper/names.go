package scraper

import (
	"bytes"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	nixlFamilies    = "nixl_"
	offloadFamilies = "kv_offload_"
	lmcacheFamilies = "lmcache:"
	cacheInfoFamily = "cache_config_info"
	startTimeFamily = string(model.StartTime)
)

// spelling is one way in which a page writes a series.
type spelling struct {
	series model.Series
	shape  model.Shape
	// family has no prefix, and no _total or histogram suffix.
	family string
	// label and value select among the family's series.
	label, value string
}

// vocabulary is what is looked for on a page.
type vocabulary struct {
	dialects []*engine.Dialect
	// Where a series has several spellings, the first that the page has wins:
	// twins are exported side by side, and must not be summed.
	spellings []spelling
	// wanted holds the sample names, without prefix, that are worth parsing.
	wanted map[string]bool
}

var names = newVocabulary(model.SeriesTable, engine.All)

func newVocabulary(table []model.SeriesRow, dialects []*engine.Dialect) *vocabulary {
	v := &vocabulary{dialects: dialects, wanted: map[string]bool{cacheInfoFamily: true}}
	for _, row := range table {
		v.add(row, string(row.Series))
		for _, d := range dialects {
			v.add(row, d.Spellings[row.Series])
		}
	}
	return v
}

func (v *vocabulary) add(row model.SeriesRow, text string) {
	family, selector, _ := strings.Cut(text, "{")
	if family == "" || family == cacheInfoFamily || family == startTimeFamily {
		return // these two are read in ways of their own
	}
	label, value, _ := strings.Cut(selector, "=")
	v.spellings = append(v.spellings, spelling{row.Series, row.Shape, family, label, strings.Trim(value, `"}`)})
	for _, suffix := range suffixes(row.Shape) {
		v.wanted[family+suffix] = true
	}
}

// cutPrefix returns no dialect for a line that is no engine's.
func (v *vocabulary) cutPrefix(line []byte) ([]byte, *engine.Dialect) {
	for _, d := range v.dialects {
		for _, prefix := range d.Prefixes {
			if sample, ok := bytes.CutPrefix(line, []byte(prefix)); ok {
				return sample, d
			}
		}
	}
	return line, nil
}

// suffixes returns how a shape's samples end. Ray writes a counter with
// _total, without it, or both ways.
func suffixes(shape model.Shape) []string {
	switch shape {
	case model.CounterShape:
		return []string{"_total", ""}
	case model.HistogramShape:
		return []string{"_bucket", "_sum", "_count"}
	default:
		return []string{""}
	}
}
