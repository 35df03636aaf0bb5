package dashboards

import (
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/internal/model"
)

// This file has what stands above the panels: variables, annotations and links.

func variables(s site) []cog.Builder[dashboard.VariableModel] {
	choice := func(name, title, query string) cog.Builder[dashboard.VariableModel] {
		return dashboard.NewQueryVariableBuilder(name).Label(title).Datasource(datasource).
			Query(dashboard.StringOrMap{String: &query}).Definition(query).
			Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc).
			// .* also matches a series without the label.
			Multi(true).IncludeAll(true).AllValue(".*").
			Current(dashboard.VariableOption{
				Text: dashboard.StringOrArrayOfString{String: new("All")}, Value: dashboard.StringOrArrayOfString{String: new("$__all")},
			})
	}
	// The list of clusters cannot depend on the one that is chosen.
	clusters := "label_values(kvscope_build_info" + strings.TrimSuffix("{"+s.Selector+"}", "{}") + ", " + s.ClusterLabel + ")"
	return []cog.Builder[dashboard.VariableModel]{
		dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"),
		choice("cluster", "Cluster", clusters),
		choice("pool", "Pool", "label_values("+s.query("kvscope_engine_info@cluster")+", pool)"),
		choice("engine", "Engine", "label_values("+s.query("kvscope_engine_info@pool")+", engine)"),
	}
}

// annotations are by pool and cause, so that a fault on a hundred engines marks a chart once.
// They are the whole pool's, since an engine's trouble often begins on its peer.
func annotations(s site) []cog.Builder[dashboard.AnnotationQuery] {
	mark := func(name string, severity model.Severity, colour string) cog.Builder[dashboard.AnnotationQuery] {
		return dashboard.NewAnnotationQueryBuilder().Name(name).Datasource(datasource).Enable(true).IconColor(colour).
			Expr(s.query(`group by ($pool, kind, cause) (kvscope_finding{severity="` + string(severity) + `"}@pool)`)).Step("15s").
			TitleFormat("{{kind}} in {{pool}}").TextFormat("Cause: {{cause}}").TagKeys("pool,kind,cause")
	}
	return []cog.Builder[dashboard.AnnotationQuery]{mark("Critical findings", model.Critical, red), mark("Warnings", model.Warning, orange)}
}

const (
	sameSite = "${datasource:queryparam}&${cluster:queryparam}"
	samePool = sameSite + "&${pool:queryparam}"
)

func navigation(s site, from string) (links []cog.Builder[dashboard.DashboardLink]) {
	link := func(title, icon, url string) *dashboard.DashboardLinkBuilder {
		return dashboard.NewDashboardLinkBuilder(title).Type(dashboard.DashboardLinkTypeLink).Icon(icon).Url(url).Tags([]string{})
	}
	for _, to := range []struct{ uid, title, choice string }{
		// The link to Fleet resets the engine variable, which would hide the other engines.
		{alerts.FleetDashboard, "Fleet", samePool + "&var-engine=$__all"},
		{alerts.EngineDashboard, "Engine", samePool + "&${engine:queryparam}"},
		{alerts.FabricDashboard, "Fabric", samePool + "&${engine:queryparam}"},
	} {
		if to.uid != from {
			links = append(links, link(to.title, "dashboard", "/d/"+to.uid+"?"+to.choice).KeepTime(true))
		}
	}
	return append(links, link("Runbooks", "doc", s.Runbooks()).TargetBlank(true))
}

// drillDown is a cell's link to a dashboard, with variables set from the cell's row.
func drillDown(title, uid string, columns ...string) map[string]any {
	query := []string{"${__url_time_range}", sameSite}
	for _, name := range columns {
		query = append(query, "var-"+name+"=${__data.fields."+name+":percentencode}")
	}
	return map[string]any{"title": title, "url": "/d/" + uid + "?" + strings.Join(query, "&")}
}
