package statuspage

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/wording"
)

// The size of a chart's viewBox.
const chartWidth, chartHeight = 360, 56

// chart is a stacked step chart, as SVG paths.
type chart struct {
	Title string
	// Top is the value at the upper edge, and Label the chart in words.
	Top, Label string
	// Seen covers the times that have data; it is empty if none has. Floor underlines them, so that zero shows.
	Seen, Floor   string
	Layers, Marks []layer
	// Values is the JSON of chartValues.
	Values string
}

type layer struct{ Class, Path string }

// series is a layer's class in the style sheet, and its name for the reader.
type series struct{ class, name string }

// chartValues is what the page's script shows for the point that the reader picks. Times are milliseconds after Start.
type chartValues struct {
	Start  int64 `json:"start"`
	Length int64 `json:"length"`
	// Each of Points is a sample's two times, and then a value for each of Names.
	Names  []string    `json:"names"`
	Points [][]float64 `json:"points"`
	// Each of Marks is a time and a text.
	Marks [][2]any `json:"marks"`
}

func chartOf(title string, all []series, samples []sample, marks []mark, s span) chart {
	samples = slices.DeleteFunc(slices.Clone(samples), func(p sample) bool { return !s.covers(p.to) })
	marks = slices.DeleteFunc(slices.Clone(marks), func(m mark) bool { return !s.covers(m.at) })
	c := chart{Title: title}
	if len(samples) == 0 {
		return c
	}
	var peak float64
	for _, p := range samples {
		peak = max(peak, p.values.sum())
	}
	top := roundUp(peak)
	c.Top = wording.Short(top)
	c.Label = fmt.Sprintf("%s over %s: at most %s, last %s. The arrow keys read its values.",
		title, wording.Duration(s.length), wording.Short(peak), wording.Short(samples[len(samples)-1].values.sum()))

	x := func(t time.Time) int { return int(math.Round(chartWidth * s.share(t))) }
	c.Seen = outline(samples, x, func(sample) int { return 0 })
	c.Floor = outline(samples, x, func(sample) int { return chartHeight - 1 })
	// Each layer is drawn from the floor, and the lower ones over it.
	var drawn []int
	for i, one := range slices.Backward(all) {
		if !slices.ContainsFunc(samples, func(p sample) bool { return p.values[i] > 0 }) {
			continue
		}
		drawn = append(drawn, i)
		c.Layers = append(c.Layers, layer{one.class, outline(samples, x, func(p sample) int {
			clear(p.values[i+1:])
			return chartHeight - int(math.Round(chartHeight*p.values.sum()/top))
		})})
	}
	for _, m := range marks {
		c.Marks = append(c.Marks, layer{m.class, fmt.Sprintf(markShapes[m.class], x(m.at))})
	}
	c.Values = valuesOf(all, drawn, samples, marks, s)
	return c
}

// markShapes differ without colour: a finding lies between two brackets. Each takes its x.
var markShapes = map[string]string{"began": "M%d 1m5 0h-5v54h5", "ended": "M%d 1m-5 0h5v54h-5", "restart": "M%d 0v56"}

// valuesOf takes the indexes of the layers that are drawn.
func valuesOf(all []series, drawn []int, samples []sample, marks []mark, s span) string {
	start := s.end.Add(-s.length)
	v := chartValues{Start: start.UnixMilli(), Length: s.length.Milliseconds(), Names: []string{}, Marks: [][2]any{}}
	for _, i := range drawn {
		v.Names = append(v.Names, all[i].name)
	}
	for _, p := range samples {
		point := []float64{float64(p.from.Sub(start).Milliseconds()), float64(p.to.Sub(start).Milliseconds())}
		for _, i := range drawn {
			point = append(point, math.Round(10*p.values[i])/10)
		}
		v.Points = append(v.Points, point)
	}
	for _, m := range marks {
		v.Marks = append(v.Marks, [2]any{m.at.Sub(start).Milliseconds(), m.text})
	}
	text, _ := json.Marshal(v) // all its numbers are finite
	return string(text)
}

// tick is a clock time under the charts, at a percentage of their width.
type tick struct{ At, Text string }

// ticksOf gives a few round times, which move along with the data.
func ticksOf(s span) (ticks []tick) {
	// More would touch on a phone, and one nearer than margin to an edge would be cut off.
	const most, margin = 4, 0.08
	steps := []time.Duration{15 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 3 * time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute}
	step := (s.length/most + time.Hour - 1).Truncate(time.Hour)
	if i := slices.IndexFunc(steps, func(step time.Duration) bool { return s.length <= most*step }); i >= 0 {
		step = steps[i]
	}
	layout := "15:04"
	if step < time.Minute {
		layout = time.TimeOnly
	}
	for at := s.end.Truncate(step); s.covers(at); at = at.Add(-step) {
		if share := s.share(at); share > margin && share < 1-margin {
			ticks = append(ticks, tick{fmt.Sprintf("%.2f%%", 100*share), at.UTC().Format(layout)})
		}
	}
	slices.Reverse(ticks)
	return ticks
}

// outline closes a shape for each unbroken run of samples.
func outline(samples []sample, x func(time.Time) int, y func(sample) int) string {
	var path strings.Builder
	for i, p := range samples {
		if i == 0 || !p.from.Equal(samples[i-1].to) {
			fmt.Fprintf(&path, "M%d %d", x(p.from), chartHeight)
		}
		ends := i+1 == len(samples) || !samples[i+1].from.Equal(p.to)
		if ends || y(samples[i+1]) != y(p) {
			fmt.Fprintf(&path, "V%dH%d", y(p), x(p.to))
		}
		if ends {
			fmt.Fprintf(&path, "V%dZ", chartHeight)
		}
	}
	return path.String()
}

// roundUp gives the scale few values, so that it does not move with every refresh.
func roundUp(peak float64) float64 {
	// On a smaller scale, a few held requests would fill the chart.
	const least = 10
	peak = max(peak, least)
	power := math.Pow(10, math.Floor(math.Log10(peak)))
	for _, factor := range []float64{1, 2, 3, 5} {
		if peak <= factor*power {
			return factor * power
		}
	}
	return 10 * power
}
