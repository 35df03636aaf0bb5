package deploy

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/dashboards"
)

// site has the settings of testdata/all-values.yaml.
func site() alerts.Options {
	o := alerts.Defaults()
	o.Labels["team"], o.ClusterLabel, o.StoppedFor, o.TestPage = "inference", "site", "1m", true
	o.GrafanaURL, o.RunbookURL = "https://grafana.example.com/", "https://wiki.example.com/kvscope"
	o.Scheme, o.Port = "https", "19942"
	o.Selector, o.PageShare = `job="kvscope/kvscope", zone!~"lab: #1|\\d+"`, 0.25
	return o
}

func TestChartHasTheRulesThatGenerateWrites(t *testing.T) {
	type rules struct{ Groups []alerts.Group }
	for values, o := range map[string]alerts.Options{stackValues: alerts.Defaults(), allValues: site()} {
		files, err := alerts.Files(o)
		must(t, err)
		var want, got rules
		must(t, yaml.Unmarshal(files[alerts.RulesFile], &want))
		if values == allValues {
			for i, group := range want.Groups {
				want.Groups[i].Rules = slices.DeleteFunc(group.Rules, func(r alerts.Rule) bool { return r.Alert == "KVScopeMissing" })
			}
		}
		path := ruleFile(t, render(t, values))
		must(t, yaml.Unmarshal([]byte(read(t, path)), &got))
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(alerts.Rule{})); diff != "" {
			t.Errorf("with %s (-generate +chart):\n%s", values, diff)
		}
		run(t, "promtool", "check", "rules", "--lint-fatal", path)
	}
}

func TestChartHasTheDashboardsThatGenerateWrites(t *testing.T) {
	checkDashboards(t, stackValues, alerts.Defaults())
	checkDashboards(t, allValues, site())
}

func checkDashboards(t *testing.T, values string, o alerts.Options) {
	o.TestPage = false
	want, err := dashboards.Files(o)
	must(t, err)
	// The order of keys depends on the cluster label.
	decode := func(text []byte) (board any) {
		must(t, json.Unmarshal(text, &board))
		return board
	}
	type configMap struct {
		Metadata struct{ Labels map[string]string }
		Data     map[string]string
	}
	for _, m := range objects[configMap](t, render(t, values), "ConfigMap") {
		for name, text := range m.Data {
			if m.Metadata.Labels["grafana_dashboard"] == "1" && cmp.Equal(decode([]byte(text)), decode(want[name])) {
				delete(want, name)
			}
		}
	}
	for name := range want {
		t.Errorf("with %s the chart lacks %s, or has another", values, name)
	}
}

func TestTestPageFiresOnlyWhileKvscopeIsScraped(t *testing.T) {
	rules := ruleFile(t, render(t, stackValues, "--set=prometheusRule.testPage=true"))
	run(t, "promtool", "test", "rules", write(t, t.TempDir()+"/test.yml", "rule_files: ["+rules+"]\n"+read(t, "testdata/test-page.yml")))
}
