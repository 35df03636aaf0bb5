package alerts

import (
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestRulesUnderPromtool(t *testing.T) {
	promtool := testenv.Program(t, "promtool")
	for _, args := range [][]string{
		{"check", "rules", "--lint-fatal", "kvscope.rules.yml"},
		{"test", "rules", "testdata/stopped.yml", "testdata/others.yml"},
	} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}

func TestRulesNameOnlyDeclaredMetrics(t *testing.T) {
	text, err := File()
	if err != nil {
		t.Fatal(err)
	}
	declared := metrics.All()
	for _, match := range regexp.MustCompile(`[^:](kvscope_\w+)`).FindAllSubmatch(text, -1) {
		if !slices.ContainsFunc(declared, func(m *metrics.Metric) bool { return m.Name == string(match[1]) }) {
			t.Errorf("the rules use %s, which is not declared", match[1])
		}
	}
}
