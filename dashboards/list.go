package dashboards

import (
	"cmp"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/units"

	"github.com/kvscope/kvscope/alerts"
)

// list is a table of how things stand at the end of the time range.
type list struct {
	title, about  string
	width, height uint32
	// rows gives a series for each row. Its value is not shown.
	rows string
	// key has the labels by which a column's query finds its row.
	key     string
	columns []column
	// worstFirst is the title of the column to sort by.
	worstFirst string
	// empty says what it means that there are no rows.
	empty string
}

// column shows a label of the rows, or else the value of a query.
type column struct {
	title, label, expr, unit string
	width                    int
	steps                    []step
	words                    words
	link                     map[string]any
	// runbook links the label to its section.
	runbook, wrap bool
}

// Columns that lead on to the next dashboard.
var (
	poolColumn   = column{title: "Pool", label: "pool", width: 150, link: drillDown("This pool alone", alerts.FleetDashboard, "pool")}
	engineColumn = column{title: "Engine", label: "engine", width: 210, link: drillDown("Open this engine", alerts.EngineDashboard, "pool", "engine")}
	nodeColumn   = column{title: "Node", label: "instance", width: 160}
)

const valueField = "Value"

func newTable(title, about string, width, height uint32, empty string) *table.PanelBuilder {
	return table.NewPanelBuilder().Title(title).Description(about).Span(width).Height(height).NoValue(empty).
		ShowHeader(true).CellHeight(common.TableCellHeightSm).Align(common.FieldTextAlignmentAuto).MinWidth(80).
		Footer(common.NewTableFooterOptionsBuilder().Show(false).Reducer([]string{})).
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdThresholds))
}

func sortBy(title string, descending bool) []cog.Builder[common.TableSortByFieldState] {
	return []cog.Builder[common.TableSortByFieldState]{common.NewTableSortByFieldStateBuilder().DisplayName(title).Desc(descending)}
}

func (s site) tableTarget(i int, expr string) *prometheus.DataqueryBuilder {
	return s.target(i, expr).Instant().Format(prometheus.PromQueryFormatTable)
}

func (l list) build(s site) (dashboard.Panel, error) {
	b := newTable(l.title, l.about, cmp.Or(l.width, 24), cmp.Or(l.height, 7), cmp.Or(l.empty, "No data")).
		Unit(units.String).Thresholds(thresholds(plain, nil)).WithTarget(s.tableTarget(0, l.rows))

	// Where series have no cluster, neither has the table.
	fields, order, queries := []string{s.ClusterLabel}, map[string]int{s.ClusterLabel: 0}, 1
	for _, c := range l.columns {
		field := c.label
		if c.expr != "" {
			// Grafana merges rows whose labels agree, and would add one for a value without a row.
			b.WithTarget(s.tableTarget(queries, maxBy(l.key, c.expr)+"\nand on ("+l.key+") ("+l.rows+")"))
			field = valueField + " #" + refID(queries)
			queries++
		}
		order[field], fields = len(fields), append(fields, field)
		b.OverrideByName(field, c.overrides(s))
	}
	if l.worstFirst != "" {
		b.SortBy(sortBy(l.worstFirst, true))
	}
	return b.Transformations([]dashboard.DataTransformerConfig{
		{Id: "merge", Options: struct{}{}},
		{Id: "filterFieldsByName", Options: map[string]any{"include": map[string]any{"names": fields}}},
		{Id: "organize", Options: map[string]any{"indexByName": order}},
	}).Build()
}

func (c column) overrides(s site) (p properties) {
	p.set("displayName", c.title)
	// The panel's text for no rows would otherwise fill each empty cell.
	p.set("noValue", "–")
	if c.unit != "" {
		p.set("unit", c.unit)
	}
	if c.unit == units.PercentUnit || c.unit == units.Short {
		p.set("decimals", 0)
	}
	if c.width > 0 {
		p.set("custom.width", c.width)
	}
	if c.words != nil {
		p.set("mappings", c.words.mappings())
	}
	if c.steps != nil {
		steps, _ := thresholds(plain, c.steps).Build() // it fails only if a required field is unset
		p.set("thresholds", steps)
	}
	if c.link != nil {
		p.set("links", []any{c.link})
	}
	if c.runbook {
		p.set("links", []any{map[string]any{"title": "Open the runbook", "url": s.Runbooks() + "#${__value.raw}", "targetBlank": true}})
	}
	switch {
	case c.wrap:
		// Grafana 12.2 moved the setting.
		p.set("custom.cellOptions", map[string]any{"type": common.TableCellDisplayModeAuto, "wrapText": true})
		p.set("custom.wrapText", true)
		p.set("custom.inspect", true)
	case c.steps != nil, c.words != nil:
		p.set("custom.cellOptions", map[string]any{"type": common.TableCellDisplayModeColorText})
	}
	return p
}

// labelColumns shows labels under their own names.
func labelColumns(labels ...string) (columns []column) {
	for _, label := range labels {
		columns = append(columns, column{title: strings.ToUpper(label[:1]) + strings.ReplaceAll(label[1:], "_", " "), label: label})
	}
	return columns
}
