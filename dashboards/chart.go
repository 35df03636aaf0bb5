package dashboards

import (
	"cmp"

	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

// chart is values over time.
type chart struct {
	title, about, unit string
	width              uint32
	stacked            bool
	lines              []line
	// least is the lowest value for the top of the axis. For counts and their rates it defaults to 1.
	least float64
	// empty replaces "No data" where the absence has a likelier meaning.
	empty string
}

// line is one query of a chart.
type line struct {
	legend, expr string
	// colour is left out where the query gives several series.
	colour string
	// reference draws it dashed and outside the stack, as what the others are compared with.
	reference bool
	// rightAxis puts it on an axis of its own. So does share, whose axis runs from 0 to 100%.
	rightAxis, share bool
}

func (c chart) build(s site) (dashboard.Panel, error) {
	b := timeseries.NewPanelBuilder().Title(c.title).Description(c.about).Span(cmp.Or(c.width, 8)).Height(8).
		Unit(c.unit).Min(0).NoValue(cmp.Or(c.empty, "No data")).
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdPaletteClassic)).
		DrawStyle(common.GraphDrawStyleLine).LineWidth(2).ShowPoints(common.VisibilityModeNever).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom).Calcs([]string{})).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	// Grafana would scale a flat zero to 100, and a trifle to the full height.
	if c.least > 0 || c.unit == units.Short || c.unit == perSecond {
		b.AxisSoftMax(cmp.Or(c.least, 1))
	}
	if c.stacked {
		b.Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal).Group("A")).FillOpacity(50).LineWidth(0)
	}
	for i, l := range c.lines {
		b.WithTarget(s.target(i, l.expr).Range().LegendFormat(l.legend))
		if overrides := l.overrides(); overrides != nil {
			b.OverrideByQuery(refID(i), overrides)
		}
	}
	return b.Build()
}

func (l line) overrides() (p properties) {
	if l.colour != "" {
		p.set("color", dashboard.FieldColor{Mode: dashboard.FieldColorModeIdFixed, FixedColor: &l.colour})
	}
	if l.reference {
		p.set("custom.stacking", common.StackingConfig{Mode: new(common.StackingModeNone)})
		p.set("custom.fillOpacity", 0)
		p.set("custom.lineWidth", 2)
		p.set("custom.lineStyle", common.LineStyle{Fill: new(common.LineStyleFillDash), Dash: []float64{8, 6}})
	}
	if l.share {
		p.set("unit", units.PercentUnit)
		p.set("max", 1)
	}
	if l.rightAxis || l.share {
		p.set("custom.axisPlacement", common.AxisPlacementRight)
	}
	return p
}

// percentiles draws a histogram's median and tail.
func percentiles(buckets string) []line {
	return []line{
		{legend: "median", expr: quantile(0.5, "le", buckets), colour: blue},
		{legend: "99th percentile", expr: quantile(0.99, "le", buckets), colour: purple},
	}
}
