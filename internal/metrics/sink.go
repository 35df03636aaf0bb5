package metrics

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"

	"github.com/kvscope/kvscope/internal/model"
)

// sink takes the samples of one scrape. It stands in for a Registry, which
// copies and hashes each sample, and so doubles the time of a large node's scrape.
type sink map[*Metric][]*dto.Metric

func (out sink) flag(metric *Metric, set bool, labels ...string) {
	if set {
		out.value(metric, 1, labels...)
	} else {
		out.value(metric, 0, labels...)
	}
}

func (out sink) value(metric *Metric, value float64, labels ...string) {
	if metric.Type == Counter {
		out.add(metric, labels).Counter = &dto.Counter{Value: &value}
	} else {
		out.add(metric, labels).Gauge = &dto.Gauge{Value: &value}
	}
}

// ifPositive exports a value for which zero means that it is not known.
func (out sink) ifPositive(metric *Metric, value float64, labels ...string) {
	if value > 0 {
		out.value(metric, value, labels...)
	}
}

// ifPresent exports a value for which nil means that it is not known.
func ifPresent[T int | uint64 | float64](out sink, metric *Metric, value *T, labels ...string) {
	if value != nil {
		out.value(metric, float64(*value), labels...)
	}
}

func (out sink) histogram(metric *Metric, h model.Histogram, labels ...string) {
	buckets := make([]*dto.Bucket, len(h.Buckets))
	for i := range buckets {
		buckets[i] = &dto.Bucket{UpperBound: &h.Buckets[i].Bound, CumulativeCount: new(uint64(h.Buckets[i].Count))}
	}
	out.add(metric, labels).Histogram = &dto.Histogram{SampleCount: new(uint64(h.Count)), SampleSum: new(h.Sum), Bucket: buckets}
}

func (out sink) add(metric *Metric, labels []string) *dto.Metric {
	if len(labels) != len(metric.Labels) {
		panic(fmt.Sprintf("%s has %d labels, and was given %d", metric, len(metric.Labels), len(labels)))
	}
	earlier, sample := out[metric], &dto.Metric{Label: make([]*dto.LabelPair, len(labels))}
	// An engine's samples come together, so most labels are those of the sample before.
	if len(earlier) > 0 {
		copy(sample.Label, earlier[len(earlier)-1].GetLabel())
	}
	for i, at := range metric.byName {
		if sample.Label[i] == nil || sample.Label[i].GetValue() != labels[at] {
			value := strings.ToValidUTF8(labels[at], "\uFFFD") // Prometheus would refuse the whole scrape
			sample.Label[i] = &dto.LabelPair{Name: &metric.Labels[at], Value: &value}
		}
	}
	out[metric] = append(earlier, sample)
	return sample
}

var wireTypes = map[Type]dto.MetricType{Counter: dto.MetricType_COUNTER, Gauge: dto.MetricType_GAUGE, Histogram: dto.MetricType_HISTOGRAM}

// Gather implements prometheus.Gatherer. A series that was given twice is kept once, and is an error.
func (out sink) Gather() (families []*dto.MetricFamily, err error) {
	for _, metric := range slices.SortedFunc(maps.Keys(out), func(a, b *Metric) int { return strings.Compare(a.Name, b.Name) }) {
		samples := out[metric]
		slices.SortFunc(samples, compareLabels)
		distinct := slices.CompactFunc(samples, func(a, b *dto.Metric) bool { return compareLabels(a, b) == 0 })
		if len(distinct) < len(samples) {
			err = errors.Join(err, fmt.Errorf("a series of %s was given twice", metric))
		}
		families = append(families, &dto.MetricFamily{Name: &metric.Name, Help: &metric.Help, Type: new(wireTypes[metric.Type]), Metric: distinct})
	}
	return families, err
}

func compareLabels(a, b *dto.Metric) int {
	return slices.CompareFunc(a.Label, b.Label, func(a, b *dto.LabelPair) int { return strings.Compare(*a.Value, *b.Value) })
}

// WithRuntime adds the usual series of Go and of the process.
func WithRuntime(own prometheus.Gatherer) prometheus.Gatherer {
	runtime := prometheus.NewRegistry()
	runtime.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		ours, err := own.Gather()
		usual, usualErr := runtime.Gather()
		all := slices.Concat(ours, usual)
		slices.SortFunc(all, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
		return all, errors.Join(err, usualErr)
	})
}
