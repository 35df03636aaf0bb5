package dashboards

import (
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

// matrix has a row for each prefill and a column for each decode.
type matrix struct {
	title, about, unit string
	// byPeer gives a value by $engine and peer, on whichever side makes the transfers.
	byPeer string
	steps  []step
}

func (m matrix) build(s site) (dashboard.Panel, error) {
	sided := withPeerNames(m.byPeer) + "\n* on ($engine) group_left (side) topk by ($engine) (1, $side)"
	// One of the two alternatives matches, and the groups of the other are empty.
	const pair = `"pair", "prefill;(.*);(.*)|decode;(.*);(.*)")`
	expr := `label_replace(label_replace(label_join(` + sided + `, "pair", ";", "side", "engine", "other"),` + "\n" +
		`"prefill", "$1$4", ` + pair + `, "decode", "$2$3", ` + pair

	const corner = "prefill ↓ decode →"
	var cells, names properties
	cells.set("custom.cellOptions", map[string]any{"type": common.TableCellDisplayModeColorText})
	cells.set("noValue", "–")
	names.set("displayName", corner)
	names.set("unit", units.String)
	names.set("custom.width", 170)
	names.set("custom.cellOptions", map[string]any{"type": common.TableCellDisplayModeAuto})
	return newTable(m.title, m.about, 12, 8, needsProbes).
		Unit(m.unit).Thresholds(thresholds(plain, m.steps)).
		WithTarget(s.tableTarget(0, maxBy("prefill, decode", expr))).
		// Both matrices then have the same order.
		WithTransformation(dashboard.DataTransformerConfig{Id: "sortBy", Options: map[string]any{"sort": []any{map[string]any{"field": "decode"}}}}).
		SortBy(sortBy(corner, false)).
		WithTransformation(dashboard.DataTransformerConfig{Id: "groupingToMatrix", Options: map[string]any{
			"rowField": "prefill", "columnField": "decode", "valueField": valueField, "emptyValue": "null",
		}}).
		OverrideByRegexp("/.*/", cells).OverrideByName(`prefill\decode`, names).Build()
}
