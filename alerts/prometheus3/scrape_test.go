package prometheus3

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/storage"

	"github.com/kvscope/kvscope/alerts"
)

// target is what Prometheus remembers of a node between scrapes.
type target struct {
	instance string
	// series are those of the last scrape, by their name and label values.
	series map[string]*storedSeries
}

type storedSeries struct {
	labels   labels.Labels
	ref      storage.SeriesRef
	lastSeen int64
}

// scraper writes pages to storage as Prometheus would, less the series that no rule reads.
type scraper struct {
	testing.TB
	appender storage.Appender
	wanted   map[string]bool
	key      []byte
}

var identifier = regexp.MustCompile(`[a-zA-Z_][\w:]*`)

// namesIn returns every word of the rules and their templates, and so every series that they name.
func namesIn(groups []alerts.Group) map[string]bool {
	names := map[string]bool{"up": true}
	for _, group := range groups {
		for _, rule := range group.Rules {
			text := rule.Expr + " " + strings.Join(slices.Collect(maps.Values(rule.Annotations)), " ")
			for _, name := range identifier.FindAllString(text, -1) {
				names[name] = true
			}
		}
	}
	return names
}

// store writes one scrape. No families means that it failed.
func (s *scraper) store(t *target, now time.Time, families []*dto.MetricFamily) {
	at := now.UnixMilli()
	up := 0.0
	if families != nil {
		up = 1
	}
	s.sample(t, at, "up", nil, up)
	for _, family := range families {
		for _, m := range family.Metric {
			switch {
			case m.Histogram != nil:
				s.histogram(t, at, family.GetName(), m)
			case m.Counter != nil:
				s.sample(t, at, family.GetName(), m.Label, m.Counter.GetValue())
			default:
				s.sample(t, at, family.GetName(), m.Label, m.Gauge.GetValue())
			}
		}
	}
	s.markStale(t, at)
}

func (s *scraper) histogram(t *target, at int64, name string, m *dto.Metric) {
	count := float64(m.Histogram.GetSampleCount())
	s.sample(t, at, name+"_count", m.Label, count)
	s.sample(t, at, name+"_sum", m.Label, m.Histogram.GetSampleSum())
	if !s.wanted[name+"_bucket"] {
		return
	}
	bucket := func(bound, below float64) {
		le := &dto.LabelPair{Name: new(labels.BucketLabel), Value: new(labels.FormatOpenMetricsFloat(bound))}
		s.sample(t, at, name+"_bucket", append([]*dto.LabelPair{le}, m.Label...), below)
	}
	for _, b := range m.Histogram.Bucket {
		bucket(b.GetUpperBound(), float64(b.GetCumulativeCount()))
	}
	bucket(math.Inf(1), count)
}

func (s *scraper) sample(t *target, at int64, name string, pairs []*dto.LabelPair, v float64) {
	if !s.wanted[name] {
		return
	}
	s.key = append(s.key[:0], name...)
	for _, pair := range pairs {
		s.key = append(append(s.key, 0), pair.GetValue()...)
	}
	series := t.series[string(s.key)]
	if series == nil {
		// A Builder drops empty labels, as a scrape does.
		b := labels.NewBuilder(labels.FromStrings("__name__", name, "job", "kvscope", "instance", t.instance))
		for _, pair := range pairs {
			b.Set(pair.GetName(), pair.GetValue())
		}
		series = &storedSeries{labels: b.Labels()}
		t.series[string(s.key)] = series
	}
	s.write(series, at, v)
}

// markStale ends the series that have no sample at this time.
func (s *scraper) markStale(t *target, at int64) {
	for key, series := range t.series {
		if series.lastSeen != at {
			s.write(series, at, math.Float64frombits(value.StaleNaN))
			delete(t.series, key)
		}
	}
}

func (s *scraper) write(series *storedSeries, at int64, v float64) {
	ref, err := s.appender.Append(series.ref, series.labels, at, v)
	if err != nil {
		s.Fatalf("%s at %d: %v", series.labels, at, err)
	}
	series.ref, series.lastSeen = ref, at
}
