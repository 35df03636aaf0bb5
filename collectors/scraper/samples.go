package scraper

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// maxBuckets is above those of any real histogram. It bounds the series that are passed on.
	maxBuckets = 64
	// maxValue is far above any real count, and keeps every sum of them finite.
	maxValue = 1 << 63
)

// samples are one engine's samples by name.
type samples map[string][]sample

func (s samples) metrics(key engineKey, v *vocabulary) (model.Metrics, error) {
	metrics := model.Metrics{
		Adapter: v.adapter, Replica: key.replica, Rank: key.rank,
		Counters:   map[model.Series]float64{},
		Gauges:     map[model.Series]float64{},
		Histograms: map[model.Series]model.Histogram{},
	}
	for _, named := range s {
		for _, sample := range named {
			if sample.model != "" && metrics.Model != "" && sample.model != metrics.Model {
				return model.Metrics{}, model.Failf(model.ReasonMalformed,
					"the page mixes engines of several models under engine=%q: name each engine's own address", key.rank)
			}
			metrics.Model = cmp.Or(metrics.Model, sample.model)
		}
	}
	metrics.Model = model.CleanLabel(model.WithoutCredentials(metrics.Model))

	for _, spelled := range v.spellings {
		switch spelled.Shape {
		case model.CounterShape:
			s.readNumber(spelled, metrics.Counters)
		case model.GaugeShape:
			s.readNumber(spelled, metrics.Gauges)
		case model.HistogramShape:
			if _, done := metrics.Histograms[spelled.Series]; done {
				continue
			}
			if h, ok := s.histogram(spelled); ok {
				metrics.Histograms[spelled.Series] = h
			}
		}
	}
	for family, read := range v.Infos {
		for _, info := range s[family] {
			read(info.label, &metrics)
		}
	}
	return metrics, nil
}

func (s samples) haveSign(prefix string) bool {
	for name := range s {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

func (s samples) readNumber(spelled spelling, into map[model.Series]float64) {
	for _, suffix := range suffixes[spelled.Shape] {
		if _, done := into[spelled.Series]; done {
			return
		}
		if total, ok := s.sum(spelled, suffix); ok {
			into[spelled.Series] = total
		}
	}
}

// sum adds up the samples that a spelling selects, whatever their other labels.
func (s samples) sum(spelled spelling, suffix string) (total float64, found bool) {
	for _, sample := range s[spelled.family+suffix] {
		if sample.label(spelled.label) != spelled.value {
			continue
		}
		if !usable(sample.value) {
			return 0, false
		}
		total, found = total+sample.value, true
	}
	return total, found
}

// histogram returns a histogram only if it is whole and consistent.
func (s samples) histogram(spelled spelling) (model.Histogram, bool) {
	lines := s[spelled.family+"_bucket"]
	buckets := make([]model.Bucket, 0, min(len(lines), maxBuckets))
	for _, sample := range lines {
		if sample.label(spelled.label) != spelled.value {
			continue
		}
		bound, err := strconv.ParseFloat(sample.label("le"), 64)
		if err != nil || !usable(bound) && !math.IsInf(bound, 1) || !usable(sample.value) {
			return model.Histogram{}, false
		}
		at, found := slices.BinarySearchFunc(buckets, bound, func(b model.Bucket, bound float64) int { return cmp.Compare(b.Bound, bound) })
		switch {
		case math.IsInf(bound, 1):
		case found:
			buckets[at].Count += sample.value
		case len(buckets) == maxBuckets:
			return model.Histogram{}, false
		default:
			buckets = slices.Insert(buckets, at, model.Bucket{Bound: bound, Count: sample.value})
		}
	}

	count, hasCount := s.sum(spelled, "_count")
	sum, hasSum := s.sum(spelled, "_sum")
	if !hasCount || !hasSum {
		return model.Histogram{}, false
	}
	h := model.Histogram{Count: count, Sum: sum, Buckets: buckets}
	for i, bucket := range h.Buckets {
		if bucket.Count > count || i > 0 && bucket.Count < h.Buckets[i-1].Count {
			return model.Histogram{}, false
		}
	}
	return h, true
}

// usable is false for NaN, infinities and negatives: none is a count of anything.
func usable(n float64) bool { return n >= 0 && n < maxValue }
