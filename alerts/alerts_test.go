package alerts_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/alerts/alertstest"
	"github.com/kvscope/kvscope/internal/testenv"
)

// The module in prometheus3 runs the same tests under the version 3 engine.
func TestRulesUnderPromtool(t *testing.T) {
	if testing.Short() {
		t.Skip("evaluates many hours of rules")
	}
	promtool, rules := testenv.Program(t, "promtool"), filepath.Join(testenv.Root(), "alerts", alerts.RulesFile)
	if output, err := exec.Command(promtool, "check", "rules", "--lint-fatal", rules).CombinedOutput(); err != nil {
		t.Fatalf("promtool check: %v\n%s", err, output)
	}
	var order []string
	for _, group := range alerts.Groups(alerts.Defaults()) {
		order = append(order, group.Name)
	}
	for _, test := range alertstest.All(t) {
		t.Run(test.Name, func(t *testing.T) {
			t.Parallel()
			text, err := yaml.Marshal(alertstest.File{RuleFiles: []string{rules}, Interval: test.Every, Order: order, Tests: []alertstest.Test{test}})
			if err != nil {
				t.Fatal(err)
			}
			path := filepath.Join(t.TempDir(), "test.yml")
			if err := os.WriteFile(path, text, 0o644); err != nil {
				t.Fatal(err)
			}
			if output, err := exec.Command(promtool, "test", "rules", path).CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

// A scenario fails on any alert that it does not list, so each is also tested to stay quiet.
func TestEveryAlertHasAScenarioAndARunbook(t *testing.T) {
	var fired []string
	for _, test := range alertstest.Scenarios() {
		for _, firing := range test.Fires {
			if firing.By > 0 {
				fired = append(fired, firing.Alert)
			}
		}
	}
	for _, group := range alerts.Groups(alerts.Defaults()) {
		for _, rule := range group.Rules {
			if rule.Alert == "" {
				continue
			}
			if !slices.Contains(fired, rule.Alert) {
				t.Errorf("no scenario makes %s fire", rule.Alert)
			}
			if book := rule.Runbook; rule.When == "" || book.Meaning == "" || book.Harm == "" || book.Confirm == "" || book.Fix == "" && book.Kind == "" {
				t.Errorf("%s lacks a part of its runbook: %+v", rule.Alert, book)
			}
		}
	}
}

// `kubectl apply` keeps the whole object in an annotation, and the API server refuses more than 256 KiB of those.
func TestResourceFitsKubectlApply(t *testing.T) {
	o := alerts.Defaults()
	o.Selector, o.TestPage = `job="monitoring/kvscope", namespace="gpu-monitoring"`, true
	o.GrafanaURL, o.RunbookURL = "https://grafana.inference.example.com", "https://runbooks.inference.example.com/kvscope"
	o.Labels = map[string]string{"team": "inference-platform"}
	files, err := alerts.Files(o)
	if err != nil {
		t.Fatal(err)
	}
	applied, err := kubeyaml.YAMLToJSON(files[alerts.ResourceFile])
	if err != nil || len(applied) > 256<<10 {
		t.Errorf("the PrometheusRule has %d bytes as JSON: %v", len(applied), err)
	}
}
