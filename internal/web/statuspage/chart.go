package statuspage

import (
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
	Top, Label, Window string
	// Seen covers the times that have data; it is empty if none has. Floor underlines them, so that zero shows.
	Seen, Floor, Restarts string
	Layers                []layer
}

type layer struct{ Class, Path string }

func chartOf(title string, classes []string, samples []sample, restarts []time.Time, s span) chart {
	samples = slices.DeleteFunc(slices.Clone(samples), func(p sample) bool { return !s.covers(p.to) })
	c := chart{Title: title, Window: wording.Duration(s.length)}
	if len(samples) == 0 {
		return c
	}
	var peak float64
	for _, p := range samples {
		peak = max(peak, p.values.sum())
	}
	top := roundUp(peak)
	c.Top = wording.Short(top)
	c.Label = fmt.Sprintf("%s over %s: at most %s, last %s.", title, c.Window, wording.Short(peak), wording.Short(samples[len(samples)-1].values.sum()))

	x := func(t time.Time) int {
		return int(math.Round(chartWidth * max(0, 1-s.end.Sub(t).Seconds()/s.length.Seconds())))
	}
	c.Seen = outline(samples, x, func(sample) int { return 0 })
	c.Floor = outline(samples, x, func(sample) int { return chartHeight - 1 })
	// Each layer is drawn from the floor, and the lower ones over it.
	for i, class := range slices.Backward(classes) {
		if !slices.ContainsFunc(samples, func(p sample) bool { return p.values[i] > 0 }) {
			continue
		}
		c.Layers = append(c.Layers, layer{class, outline(samples, x, func(p sample) int {
			clear(p.values[i+1:])
			return chartHeight - int(math.Round(chartHeight*p.values.sum()/top))
		})})
	}
	for _, at := range restarts {
		if s.covers(at) {
			c.Restarts += fmt.Sprintf("M%d 0V%d", x(at), chartHeight)
		}
	}
	return c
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
