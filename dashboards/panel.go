package dashboards

import (
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
)

// A panel is a tile, a chart, a list or a matrix.
type panel interface {
	// build leaves the id and the position to the dashboard.
	build(s site) (dashboard.Panel, error)
}

// placed is a panel as the SDK takes it.
type placed struct {
	panel
	site site
	id   uint32
}

// Build implements cog.Builder.
func (p placed) Build() (dashboard.Panel, error) {
	built, err := p.build(p.site)
	built.Id, built.Datasource = &p.id, &datasource
	return built, err
}

// Green is only for what was seen to be good. Red and orange are only for trouble.
const (
	green  = "green"
	orange = "orange"
	red    = "red"
	blue   = "blue"
	purple = "purple"
	grey   = "#8e8e8e"
	plain  = "text"
	none   = "transparent"
)

// Units that Grafana has no name for.
const (
	tokensPerSecond  = "si:tok/s"
	perSecond        = "suffix:/s"
	secondsPerSecond = "suffix: s/s"
	perMinute        = "suffix:/min"
)

// step colours the values from its own up to the next step's.
type step struct {
	from   float64
	colour string
}

// aboveZero is where a step begins that colours any event. A rate or an increase may be a small fraction.
const aboveZero = 0.001

// anyIs colours a count of bad things.
func anyIs(colour string) []step { return []step{{0, green}, {aboveZero, colour}} }

// thresholds starts from a colour without meaning, because Grafana gives that one to "No data".
func thresholds(base string, steps []step) *dashboard.ThresholdsConfigBuilder {
	all := []dashboard.Threshold{{Color: base}}
	for _, s := range steps {
		all = append(all, dashboard.Threshold{Value: &s.from, Color: s.colour})
	}
	return dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(all)
}

// words replaces values with text.
type words map[string]dashboard.ValueMappingResult

func word(text, colour string) dashboard.ValueMappingResult {
	return dashboard.ValueMappingResult{Text: &text, Color: &colour}
}

func (w words) mappings() []dashboard.ValueMapping {
	if len(w) == 0 {
		return nil
	}
	return []dashboard.ValueMapping{{ValueMap: &dashboard.ValueMap{Type: dashboard.MappingTypeValueToText, Options: w}}}
}

// refID names a panel's i-th query.
func refID(i int) string { return string(rune('A' + i)) }

func (s site) target(i int, expr string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().RefId(refID(i)).Datasource(datasource).Expr(s.query(expr)).EditorMode(prometheus.QueryEditorModeCode)
}

// properties override a panel's settings for some of its fields.
type properties []dashboard.DynamicConfigValue

func (p *properties) set(id string, value any) {
	*p = append(*p, dashboard.DynamicConfigValue{Id: id, Value: value})
}
