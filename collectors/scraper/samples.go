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
	maxBuckets = 64
	// maxValue is far above any real count, and keeps every sum of them finite.
	maxValue = 1 << 63
)

// samples are one engine's samples by name.
type samples map[string][]sample

func (s samples) metrics(key engineKey, relayed bool) (model.Metrics, error) {
	metrics := model.Metrics{
		Replica: key.replica, Rank: key.rank, Lazy: relayed,
		Counters:   map[model.Series]float64{},
		Gauges:     map[model.Series]float64{},
		Histograms: map[model.Series]model.Histogram{},
	}
	for name, series := range s {
		metrics.NIXL = metrics.NIXL || strings.HasPrefix(name, nixlFamilies)
		metrics.Cache = metrics.Cache || strings.HasPrefix(name, offloadFamilies)
		for _, sample := range series {
			served := sample.label("model_name")
			if served != "" && metrics.Model != "" && served != metrics.Model {
				return model.Metrics{}, model.Failf(model.ReasonMalformed,
					"the page mixes engines of several models under engine=%q: name each engine's own address", key.rank)
			}
			metrics.Model = cmp.Or(metrics.Model, served)
		}
	}
	metrics.Model = model.CleanLabel(model.WithoutCredentials(metrics.Model))

	for _, spelled := range names.spellings {
		switch spelled.shape {
		case model.CounterShape:
			s.readNumber(spelled, metrics.Counters)
		case model.GaugeShape:
			s.readNumber(spelled, metrics.Gauges)
		case model.HistogramShape:
			if _, done := metrics.Histograms[spelled.series]; done {
				continue
			}
			if h, ok := s.histogram(spelled.family); ok {
				metrics.Histograms[spelled.series] = h
			}
		}
	}
	s.readCacheSize(metrics.Gauges)
	return metrics, nil
}

func (s samples) readNumber(spelled spelling, into map[model.Series]float64) {
	for _, suffix := range suffixes(spelled.shape) {
		if _, done := into[spelled.series]; done {
			return
		}
		if total, ok := s.sum(spelled.family+suffix, spelled.label, spelled.value); ok {
			into[spelled.series] = total
		}
	}
}

// sum adds a name's samples over the labels that kvscope does not know.
func (s samples) sum(name, labelName, labelValue string) (total float64, found bool) {
	for _, sample := range s[name] {
		if sample.label(labelName) != labelValue {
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
func (s samples) histogram(family string) (model.Histogram, bool) {
	lines := s[family+"_bucket"]
	buckets := make([]model.Bucket, 0, min(len(lines), maxBuckets))
	for _, sample := range lines {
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

	count, hasCount := s.sum(family+"_count", "", "")
	sum, hasSum := s.sum(family+"_sum", "", "")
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

// readCacheSize reads the settings that cache_config_info carries as labels.
func (s samples) readCacheSize(gauges map[model.Series]float64) {
	for _, info := range s[cacheInfoFamily] {
		number := func(name string) float64 {
			if n, err := strconv.ParseFloat(info.label(name), 64); err == nil && usable(n) {
				return n
			}
			return 0 // such as "None"
		}
		if size := number("block_size"); size > 0 {
			gauges[model.BlockTokens] = size
		}
		if tokens := cmp.Or(number("kv_cache_size_tokens"), number("block_size")*number("num_gpu_blocks")); tokens > 0 {
			gauges[model.CacheTokens] = tokens
		}
	}
}

// usable is false for NaN, infinities and negatives: none is a count of anything.
func usable(n float64) bool { return n >= 0 && n < maxValue }
