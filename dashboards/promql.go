package dashboards

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/internal/model"
)

// site fits queries to the options.
type site struct {
	alerts.Options
	expander alerts.Expander
}

func newSite(o alerts.Options) site { return site{o, alerts.NewExpander(o)} }

// query expands a query as the rules' are, and gives each series a matcher for each of the dashboard's variables
// that applies to it. After a series, @pool or @cluster leaves out the narrower variables.
func (s site) query(expr string) string {
	return s.expander.Query(expr, func(series alerts.Series) []string {
		if series.Internal {
			panic("dashboards: a series that is internal to the rules is used in " + expr)
		}
		matchers := []string{s.ClusterLabel + `=~"$cluster"`, series.Selector}
		if slices.Contains(series.Labels, "pool") && series.Scope != "cluster" {
			matchers = append(matchers, `pool=~"$pool"`)
		}
		if slices.Contains(series.Labels, "engine") && series.Scope == "" {
			matchers = append(matchers, `engine=~"$engine"`)
		}
		return matchers
	})
}

func rate(counter string) string { return "rate(" + counter + "[$__rate_interval])" }

func sum(expr string) string { return "sum(" + expr + ")" }

func sumBy(labels, expr string) string { return "sum by (" + labels + ") (" + expr + ")" }

func maxBy(labels, expr string) string { return "max by (" + labels + ") (" + expr + ")" }

// ratio has no value where the divisor is zero.
func ratio(dividend, divisor string) string { return dividend + " / (" + divisor + " > 0)" }

// quantile drops the NaN of a time without observations.
func quantile(q float64, by, buckets string) string {
	return fmt.Sprintf("histogram_quantile(%v, %s) >= 0", q, sumBy(by, buckets))
}

// overRanks takes each engine's largest rank, since every rank has its own copy of a request.
func overRanks(gauge string) string { return maxBy("$engine", gauge) }

// lately counts five minutes of a counter whose series begins with its first events, which increase() would miss.
func lately(counter string) string {
	return "((" + counter + " unless last_over_time(" + counter + "[1h] offset 5m)) or increase(" + counter + "[5m]))"
}

func copyLabel(expr, to, from string) string {
	return fmt.Sprintf(`label_replace(%s, %q, "$1", %q, "(.*)")`, expr, to, from)
}

// ofSide keeps the series of prefills or of decodes.
func ofSide(side model.Role, expr string) string {
	return fmt.Sprintf(`(%s and on ($engine) $side{side=%q}@pool)`, expr, side)
}

// withPeerNames adds the label other: the name of the peer's engine, or else its id or address.
func withPeerNames(byPeer string) string {
	known := copyLabel(copyLabel(`group by ($engine, engine_id) (kvscope_engine_info{engine_id!=""}@pool)`, "peer", "engine_id"), "other", "engine")
	rest := copyLabel(`group by ($pool, peer) (kvscope_nixl_transfers_total or kvscope_log_failures_total)`, "other", "peer")
	return "(" + byPeer + ")\n* on ($pool, peer) group_left (other) (\n  topk by ($pool, peer) (1, " + known + ")\n  or on ($pool, peer) " + rest + "\n)"
}

// scraped matches a series of the exporter's, with its matchers and its scope.
var scraped = regexp.MustCompile(`(\bkvscope_\w+(?:\{[^}]*\})?)(?:@pool)?`)

// wholePool makes the exporter's series in expr ignore the engine variable.
func wholePool(expr string) string { return scraped.ReplaceAllString(expr, "${1}@pool") }
