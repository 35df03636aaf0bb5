package scraper

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"unique"

	"github.com/prometheus/common/expfmt"
	prommodel "github.com/prometheus/common/model"

	"github.com/kvscope/kvscope/internal/model"
)

// series is the name and labels of a line. They stay the same from scrape to scrape, so they are parsed once.
type series struct {
	name   string
	labels []labelPair
	// bound is its label le, or NaN if that is no number.
	bound float64
	// lastScrape is the number of the last scrape that had it.
	lastScrape int

	// The rest is what the vocabulary says of its owner.
	vocabulary *vocabulary
	engine     engineKey
	model      string
	shard      string
	copy       int
	counts     bool
}

type labelPair struct{ name, value string }

func (s *series) label(name string) string {
	for _, pair := range s.labels {
		if pair.name == name {
			return pair.value
		}
	}
	return ""
}

// sample is a series with its value in one scrape.
type sample struct {
	*series
	value float64
}

// lineParser leaves the syntax to Prometheus's own parser.
type lineParser struct{ library *expfmt.TextParser }

// parse returns no series for a line that has no sample.
func (p *lineParser) parse(line []byte, v *vocabulary) (sample, *model.Failure) {
	if p.library == nil {
		p.library = new(expfmt.NewTextParser(prommodel.UTF8Validation))
	}
	families, err := p.library.TextToMetricFamilies(bytes.NewReader(append(bytes.Clone(line), '\n')))
	if parseErr, ok := errors.AsType[expfmt.ParseError](err); ok {
		return sample{}, model.Failf(model.ReasonMalformed, "not Prometheus text: %.120s, in %.200q", parseErr.Msg, line)
	} else if err != nil {
		return sample{}, model.Failf(model.ReasonMalformed, "not Prometheus text: %v", err)
	}
	for name, family := range families {
		if metrics := family.GetMetric(); len(metrics) > 0 {
			metric := metrics[0]
			s := &series{name: shared(name), bound: math.NaN(), vocabulary: v, labels: make([]labelPair, len(metric.GetLabel()))}
			for i, pair := range metric.GetLabel() {
				s.labels[i] = labelPair{shared(pair.GetName()), shared(pair.GetValue())}
			}
			if bound, err := strconv.ParseFloat(s.label("le"), 64); err == nil {
				s.bound = bound
			}
			if v != nil {
				owner, counts := v.Owner(s.label)
				s.engine = engineKey{shared(model.CleanLabel(owner.Replica)), shared(model.CleanLabel(owner.Rank))}
				s.model, s.shard, s.copy, s.counts = owner.Model, owner.Shard, owner.Copy, counts
			}
			// Without a TYPE line, every sample is untyped.
			return sample{s, metric.GetUntyped().GetValue()}, nil
		}
	}
	return sample{}, nil
}

// shared returns the one copy of a text. Most series have the same labels, and two texts at one address compare at once.
func shared(text string) string { return unique.Make(text).Value() }

// plainValue reads the end of a line, if that is a space and an ordinary number.
func plainValue(text []byte) (float64, bool) {
	digits, spaced := bytes.CutPrefix(text, []byte(" "))
	if !spaced || len(bytes.TrimLeft(digits, "0123456789.e+-")) > 0 {
		return 0, false
	}
	value, err := strconv.ParseFloat(string(digits), 64)
	return value, err == nil
}
