package scraper

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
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

// selected yields the samples of a spelling, whatever their other labels.
func (s samples) selected(spelled spelling, suffix string) iter.Seq[sample] {
	return func(yield func(sample) bool) {
		named := s[spelled.family+suffix]
		// A shard's first copy in sight need not be its rank 0, which may run on another node.
		var firstCopy map[string]int
		if spelled.Over != engine.AllRanks && slices.ContainsFunc(named, func(s sample) bool { return s.copy != 0 }) {
			firstCopy = map[string]int{}
			for _, sample := range named {
				if first, seen := firstCopy[sample.shard]; !seen || sample.copy < first {
					firstCopy[sample.shard] = sample.copy
				}
			}
		}
		for _, sample := range named {
			counts := firstCopy == nil || sample.copy == firstCopy[sample.shard]
			if counts && sample.label(spelled.label) == spelled.value && !yield(sample) {
				return
			}
		}
	}
}

func (s samples) sum(spelled spelling, suffix string) (total float64, found bool) {
	var count float64
	for sample := range s.selected(spelled, suffix) {
		if !usable(sample.value) {
			return 0, false
		}
		total, count = total+sample.value, count+1
	}
	if spelled.Over == engine.MeanOfShards {
		total /= max(1, count)
	}
	return total, count > 0
}

// histogram returns a histogram only if it is whole and consistent.
func (s samples) histogram(spelled spelling) (model.Histogram, bool) {
	unit := cmp.Or(spelled.Unit, 1)
	buckets := make([]model.Bucket, 0, min(len(s[spelled.family+"_bucket"]), maxBuckets))
	for sample := range s.selected(spelled, "_bucket") {
		bound := sample.bound * unit
		if !usable(bound) && !math.IsInf(bound, 1) || !usable(sample.value) {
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
	h := model.Histogram{Count: count, Sum: sum * unit, Buckets: buckets}
	for i, bucket := range h.Buckets {
		if bucket.Count > count || i > 0 && bucket.Count < h.Buckets[i-1].Count {
			return model.Histogram{}, false
		}
	}
	return h, true
}

// usable is false for NaN, infinities and negatives: none is a count of anything.
func usable(n float64) bool { return n >= 0 && n < maxValue }
