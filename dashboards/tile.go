package dashboards

import (
	"cmp"

	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

// tile is one value, as of the end of the time range.
type tile struct {
	title, about, unit, expr string
	width                    uint32
	steps                    []step
	words                    words
	// empty replaces "No data" where the absence has a likelier meaning.
	empty string
}

func (t tile) build(s site) (dashboard.Panel, error) {
	b := stat.NewPanelBuilder().Title(t.title).Description(t.about).Span(cmp.Or(t.width, 3)).Height(3).
		Unit(t.unit).NoValue(cmp.Or(t.empty, "No data")).Mappings(t.words.mappings()).
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdThresholds)).
		ColorMode(common.BigValueColorModeValue).GraphMode(common.BigValueGraphModeNone).TextMode(common.BigValueTextModeValue).
		Text(common.NewVizTextDisplayOptionsBuilder().ValueSize(26)).Orientation(common.VizOrientationAuto).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"last"})).
		// A range query would go on showing the last value of a series that has ended.
		WithTarget(s.target(0, t.expr).Instant())
	if t.steps == nil {
		t.steps = []step{{0, plain}}
	}
	if t.unit == units.Short || t.unit == units.PercentUnit {
		b.Decimals(0)
	}
	return b.Thresholds(thresholds(grey, t.steps)).Build()
}
