// Package alertstest has the rule tests, in promtool's format, so that Prometheus
// 2.42 and the version 3 engine run the same ones. It serves only kvscope's tests.
package alertstest

import (
	"os"
	"path/filepath"
	"testing"

	prom "github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/testenv"
)

// File is a file for `promtool test rules`.
type File struct {
	RuleFiles []string      `yaml:"rule_files"`
	Interval  prom.Duration `yaml:"evaluation_interval"`
	Order     []string      `yaml:"group_eval_order,omitempty"`
	Tests     []Test        `yaml:"tests"`
}

// Test is one story.
type Test struct {
	Name     string        `yaml:"name"`
	Interval prom.Duration `yaml:"interval"`
	Input    []Series      `yaml:"input_series"`
	Queries  []QueryCheck  `yaml:"promql_expr_test,omitempty"`
	Alerts   []AlertCheck  `yaml:"alert_rule_test,omitempty"`

	// Fires are the alerts that a scenario expects. All others must stay quiet.
	Fires []Firing `yaml:"-"`
	// Every is the time between evaluations.
	Every prom.Duration `yaml:"-"`
}

// Series is a series with its samples, in promtool's notation.
type Series struct {
	Series string `yaml:"series"`
	Values string `yaml:"values"`
}

// QueryCheck is a query with its whole result.
type QueryCheck struct {
	At   prom.Duration `yaml:"eval_time"`
	Expr string        `yaml:"expr"`
	Want []Sample      `yaml:"exp_samples"`
}

// Sample is one element of a result.
type Sample struct {
	Labels string  `yaml:"labels"`
	Value  float64 `yaml:"value"`
}

// AlertCheck has all firing alerts of one name.
type AlertCheck struct {
	At   prom.Duration `yaml:"eval_time"`
	Name string        `yaml:"alertname"`
	Want []Alert       `yaml:"exp_alerts"`
}

// Alert is one firing alert, without its name.
type Alert struct {
	Labels      map[string]string `yaml:"exp_labels"`
	Annotations map[string]string `yaml:"exp_annotations"`
}

// All returns the scenarios, and the tests that are written out in alerts/testdata.
func All(t testing.TB) []Test {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(testenv.Root(), "alerts", "testdata", "*.yml"))
	if len(paths) == 0 {
		t.Fatal("alerts/testdata has no rule tests")
	}
	tests := Scenarios()
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var file File
		if err := yaml.Unmarshal(text, &file); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		for _, test := range file.Tests {
			test.Every = file.Interval
			tests = append(tests, test)
		}
	}
	return tests
}
