// Package metrics declares every metric of kvscope, once, and exports a status
// as those metrics. Rules and the metric reference are made from the declarations.
package metrics

import (
	"slices"
)

// Type is a Prometheus metric type.
type Type string

// Types.
const (
	Counter   Type = "counter"
	Gauge     Type = "gauge"
	Histogram Type = "histogram"
)

// Metric is the declaration of one metric.
type Metric struct {
	Name, Help string
	Type       Type
	Labels     []string

	// byName are the indexes of Labels, in the order in which a scrape has them.
	byName []int
}

// String returns the name, so that a Metric can stand in a query.
func (m *Metric) String() string { return m.Name }

// SeriesNames returns the names under which Prometheus stores it.
func (m *Metric) SeriesNames() []string {
	if m.Type == Histogram {
		return []string{m.Name + "_bucket", m.Name + "_sum", m.Name + "_count"}
	}
	return []string{m.Name}
}

// Section is a group of metrics, under one heading of the reference.
type Section struct {
	// About is in Markdown.
	Title, About string
	// Metrics are in the order of their declarations.
	Metrics []*Metric
}

// Sections has every metric.
var Sections = []*Section{own, handOvers, setup, workers, logged, traced, paths, gpuSection, rdmaSection, canary, passedOn}

// All returns every metric.
func All() (all []*Metric) {
	for _, section := range Sections {
		all = append(all, section.Metrics...)
	}
	return all
}

func (s *Section) declare(kind Type, name, help string, labels ...string) *Metric {
	metric := &Metric{Name: "kvscope_" + name, Help: help, Type: kind, Labels: labels}
	for _, label := range slices.Sorted(slices.Values(labels)) {
		metric.byName = append(metric.byName, slices.Index(labels, label))
	}
	s.Metrics = append(s.Metrics, metric)
	return metric
}

func (s *Section) perEngine(kind Type, name, help string, labels ...string) *Metric {
	return s.declare(kind, name, help, append([]string{"engine", "pool"}, labels...)...)
}
