// Package dashboards generates the Grafana dashboards from the catalogue, the
// metric declarations and the recording rules. It serves only the kvscope project.
package dashboards

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"

	"github.com/kvscope/kvscope/alerts"
)

// board is one dashboard.
type board struct {
	uid, title, about string
	// headline stands above the first row.
	headline []panel
	rows     []row
}

// row fills the grid with its panels from left to right.
type row struct {
	title  string
	panels []panel
}

func boards() []board {
	return []board{
		{alerts.FleetDashboard, "Fleet", "Is KV moving from prefill to decode, and if not, where and why.", fleetHeadline(), fleetRows()},
		{alerts.EngineDashboard, "Engine", "One engine's transfers, held blocks, handshakes and latency.", engineHeadline(), engineRows()},
		{alerts.FabricDashboard, "Fabric", "Which links carry the KV, how they are, and what kvscope cannot see.", fabricHeadline(), fabricRows()},
	}
}

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

// Files returns the dashboards by file name, to go with the rules of the same options.
func Files(o alerts.Options) (map[string][]byte, error) {
	files, s := map[string][]byte{}, newSite(o)
	for _, b := range boards() {
		built, err := b.build(s)
		if err != nil {
			return nil, fmt.Errorf("dashboard %s: %w", b.uid, err)
		}
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(built); err != nil {
			return nil, err
		}
		files[b.uid+".json"] = text.Bytes()
	}
	return files, nil
}

//nolint:staticcheck // only the newest Grafana imports the second schema
func (b board) build(s site) (dashboard.Dashboard, error) {
	d := dashboard.NewDashboardBuilder("kvscope / " + b.title)
	d.Uid(b.uid).Description(b.about).Tags([]string{"kvscope"})
	d.Time("now-1h", "now").Refresh("1m").Timezone("browser").Tooltip(dashboard.DashboardCursorSyncCrosshair)
	d.Variables(variables(s)).Annotations(annotations(s)).Links(navigation(s, b.uid))
	var id uint32
	place := func(panels []panel) {
		for _, p := range panels {
			id++
			d.WithPanel(placed{p, s, id})
		}
	}
	place(b.headline)
	for _, r := range b.rows {
		id++
		d.WithRow(dashboard.NewRowBuilder(r.title).Id(id))
		place(r.panels)
	}
	built, err := d.Build()
	// The SDK's default placement hides links and annotations in a menu.
	for i := range built.Links {
		built.Links[i].Placement = nil
	}
	for i := range built.Annotations.List {
		built.Annotations.List[i].Placement = nil
	}
	return built, err
}
