package dashboards

import (
	"encoding/json"
	"errors"
	"image"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/plugins"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/units"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/internal/metrics"
)

// document is a dashboard as these tests read it.
type document struct {
	text       []byte
	UID        string
	Panels     []readPanel
	Templating struct {
		List []struct{ Name, Query, AllValue string }
	}
	Annotations struct{ List []struct{ Expr string } }
}

type readPanel struct {
	ID                       int
	Type, Title, Description string
	GridPos                  struct{ X, Y, W, H int }
	Targets                  []struct {
		RefID, Expr string
		Instant     bool
	}
	FieldConfig struct {
		Defaults struct {
			Unit, NoValue string
			Thresholds    struct{ Steps []struct{ Color string } }
		}
		Overrides []struct {
			Matcher    struct{ Options string }
			Properties []struct {
				ID    string
				Value any
			}
		}
	}
}

// unitOf returns the unit of a query's values.
func (p readPanel) unitOf(refID string) string {
	for _, override := range p.FieldConfig.Overrides {
		for _, property := range override.Properties {
			if property.ID == "unit" && strings.TrimPrefix(override.Matcher.Options, "Value #") == refID {
				return property.Value.(string)
			}
		}
	}
	return p.FieldConfig.Defaults.Unit
}

func (d document) queries() (all []string) {
	for _, p := range d.Panels {
		for _, target := range p.Targets {
			all = append(all, target.Expr)
		}
	}
	for _, annotation := range d.Annotations.List {
		all = append(all, annotation.Expr)
	}
	return all
}

func each(t *testing.T, o alerts.Options, check func(*testing.T, document)) {
	files, err := Files(o)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		t.Run(name, func(t *testing.T) {
			d := document{text: text}
			if err := json.Unmarshal(text, &d); err != nil {
				t.Fatal(err)
			}
			check(t, d)
		})
	}
}

func TestTheyFitGrafanasSchema(t *testing.T) {
	plugins.RegisterDefaultPlugins()
	each(t, alerts.Defaults(), func(t *testing.T, d document) {
		// Validate misses faults after the strict reading, so it gets a copy of its own.
		var strict, loose dashboard.Dashboard //nolint:staticcheck // the schema that is written
		for _, err := range []error{strict.UnmarshalJSONStrict(d.text), json.Unmarshal(d.text, &loose), loose.Validate()} {
			// Success can be an empty list of errors.
			if list, isList := errors.AsType[cog.BuildErrors](err); err != nil && (!isList || len(list) > 0) {
				t.Error(err)
			}
		}
	})
}

func TestPanelsFillTheGridWithoutOverlap(t *testing.T) {
	each(t, alerts.Defaults(), func(t *testing.T, d document) {
		var all image.Rectangle
		var area int
		boxes := map[int]image.Rectangle{}
		for i, p := range d.Panels {
			g := p.GridPos
			box := image.Rect(g.X, g.Y, g.X+g.W, g.Y+g.H)
			for _, other := range d.Panels[:i] {
				if box.Overlaps(boxes[other.ID]) || p.ID == other.ID || p.Title == other.Title {
					t.Errorf("%q has the place, the id or the title of %q", p.Title, other.Title)
				}
			}
			boxes[p.ID], all, area = box, all.Union(box), area+g.W*g.H
		}
		if all.Min != (image.Point{}) || all.Dx() != 24 || area != 24*all.Dy() {
			t.Errorf("the panels cover %d cells of %v", area, all)
		}
	})
}

func TestEachPanelExplainsItself(t *testing.T) {
	known := []string{units.Short, units.String, units.PercentUnit, units.Seconds, units.BytesPerSecondSI, tokensPerSecond, perSecond, perMinute, secondsPerSecond}
	each(t, alerts.Defaults(), func(t *testing.T, d document) {
		for _, p := range d.Panels {
			if p.Type == "row" {
				continue
			}
			defaults := p.FieldConfig.Defaults
			if !slices.Contains([]string{"stat", "timeseries", "table"}, p.Type) || !strings.HasSuffix(p.Description, ".") || len(p.Targets) == 0 {
				t.Errorf("%q, a %s, has %d queries and the description %q", p.Title, p.Type, len(p.Targets), p.Description)
			}
			// Grafana paints "No data" in the lowest step's colour, which is green by default.
			if steps := defaults.Thresholds.Steps; defaults.NoValue == "" || p.Type != "timeseries" && (len(steps) == 0 || steps[0].Color == green) {
				t.Errorf("%q would look healthy without data", p.Title)
			}
			for i, target := range p.Targets {
				unit := p.unitOf(target.RefID)
				if !slices.Contains(known, unit) || i > 0 && unit == units.String {
					t.Errorf("%q, query %s, has the unit %q", p.Title, target.RefID, unit)
				}
				if want := unitByName(target.Expr); want != "" && unit != want && unit != units.String {
					t.Errorf("%q, query %s, has the unit %q, but its series suggest %q", p.Title, target.RefID, unit, want)
				}
				if target.Instant == (p.Type == "timeseries") {
					t.Errorf("%q, query %s: only a chart should ask for a range", p.Title, target.RefID)
				}
			}
		}
	})
}

// unitByName guesses from a query's first series, unless the query divides or counts.
func unitByName(expr string) string {
	first := series.FindStringSubmatch(expr)[1]
	switch {
	case strings.Contains(expr, " / "), strings.Contains(expr, "group by"), strings.HasSuffix(first, "_count"):
		return ""
	case strings.Contains(first, "_bytes"):
		return units.BytesPerSecondSI
	case strings.Contains(first, "_seconds:rate"):
		return secondsPerSecond
	case strings.Contains(first, "_seconds"):
		return units.Seconds
	case strings.Contains(first, "_tokens"):
		return tokensPerSecond
	case strings.Contains(first, "ratio"):
		return units.PercentUnit
	}
	return ""
}

var (
	selector = regexp.MustCompile(`(\w+\(|\w+ by \([^)]*\) \()?\b(kvscope_\w+)\{([^}]*)\}`)
	matched  = regexp.MustCompile(`(\w+)[=!]~?=?"`)
)

func TestSeriesAreReadAsTheyAreDeclared(t *testing.T) {
	declared := map[string]*metrics.Metric{}
	for _, m := range metrics.All() {
		for _, suffix := range []string{"", "_bucket", "_sum", "_count"} {
			declared[m.Name+suffix] = m
		}
	}
	each(t, alerts.Defaults(), func(t *testing.T, d document) {
		for _, expr := range d.queries() {
			for _, found := range selector.FindAllStringSubmatch(expr, -1) {
				call, m := found[1], declared[found[2]]
				// The log's and the XIDs' counters are also read raw, for their first events, and the peers' for their labels.
				raw := m == metrics.LogFailures || m == metrics.GPUXIDs || strings.HasPrefix(call, "group by")
				if rated := call == "rate(" || call == "increase("; rated != (m.Type != metrics.Gauge) && !raw {
					t.Errorf("the %s is misread in %s", m.Type, found[0])
				}
				if slices.Contains(m.Labels, "rank") && !strings.HasPrefix(call, "max") {
					t.Errorf("ranks hold copies, so take the largest in %s", found[0])
				}
				for _, label := range matched.FindAllStringSubmatch(found[3], -1) {
					if label[1] != "cluster" && !slices.Contains(m.Labels, label[1]) {
						t.Errorf("there is no label %s in %s", label[1], found[0])
					}
				}
			}
		}
	})
}

func TestOnlySharedPromQLIsUsed(t *testing.T) {
	shared := strings.Fields(`and or unless by on group_left sum min max count group topk rate increase changes
		histogram_quantile label_replace label_join last_over_time max_over_time time`)
	// Prometheus 3 spells le="1" as le="1.0", and Thanos and Mimir can have @ turned off.
	call, unshared := regexp.MustCompile(`(\w+) ?\(`), regexp.MustCompile(`\ble[=!]|@|\b[A-Z]{4,}\b`)
	each(t, alerts.Defaults(), func(t *testing.T, d document) {
		for _, expr := range d.queries() {
			for _, found := range call.FindAllStringSubmatch(expr, -1) {
				if !slices.Contains(shared, found[1]) {
					t.Errorf("%s is not known to be in Prometheus 2.42 and 3, Thanos and Mimir", found[1])
				}
			}
			if found := unshared.FindString(expr); found != "" {
				t.Errorf("%s in %s", found, expr)
			}
		}
	})
}

// series matches a name in an expanded query, and its matchers.
var series = regexp.MustCompile(`\b((?:\w+:)?kvscope_[\w:]+|up)\b(?:\{([^}]*)\})?`)

func TestOptionsReachEveryQuery(t *testing.T) {
	o := alerts.Defaults()
	o.Selector, o.ClusterLabel = `job="kvscope_$pool", zone=~"up|a{2}"`, "site_up"
	each(t, o, func(t *testing.T, d document) {
		queries := d.queries()
		for _, variable := range d.Templating.List[2:] {
			queries = append(queries, variable.Query)
		}
		for _, expr := range queries {
			expr = strings.ReplaceAll(expr, o.Selector, "SELECTED")
			for _, found := range series.FindAllStringSubmatch(expr, -1) {
				if recorded := strings.Contains(found[1], ":"); !strings.HasPrefix(found[2], `site_up=~"$cluster"`) || strings.Contains(found[2], "SELECTED") == recorded {
					t.Errorf("%s does not follow the options", found[0])
				}
			}
			if strings.Contains(strings.ReplaceAll(expr, "$cluster", ""), "cluster") {
				t.Errorf("the label cluster is left in %s", expr)
			}
		}
		if got, want := d.Templating.List[1].Query, "label_values(kvscope_build_info{"+o.Selector+"}, site_up)"; got != want {
			t.Errorf("the clusters come from %s, want %s", got, want)
		}
	})
}

func TestLinksLeadToDashboardsAndVariables(t *testing.T) {
	rules, err := alerts.Files(alerts.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	texts, uids, variables := slices.Collect(maps.Values(rules)), []string{}, []string{"datasource", "cluster", "pool", "engine"}
	each(t, alerts.Defaults(), func(t *testing.T, d document) {
		texts, uids = append(texts, d.text), append(uids, d.UID)
		for i, variable := range d.Templating.List {
			// Only .* also matches a site that has no cluster label.
			if variable.Name != variables[i] || i > 0 && variable.AllValue != ".*" {
				t.Errorf("variable %d is %+v", i, variable)
			}
		}
	})
	for pattern, known := range map[string][]string{`/d/([\w-]+)`: uids, `var-(\w+)`: variables, `\$\{(\w+):queryparam`: variables} {
		for _, text := range texts {
			for _, found := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
				if !slices.Contains(known, string(found[1])) {
					t.Errorf("%s leads nowhere", found[0])
				}
			}
		}
	}
}

func TestAnUnknownSeriesIsRefused(t *testing.T) {
	for _, name := range []string{"kvscope_connector_failed_transfers", "kvscope_time_to_first_token_seconds", "pool:kvscope_cause:score"} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("it was accepted")
				}
			}()
			newSite(alerts.Defaults()).query(sum(name))
		})
	}
}
