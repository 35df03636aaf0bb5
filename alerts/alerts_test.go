package alerts

import (
	"os/exec"
	"testing"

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
