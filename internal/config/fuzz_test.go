package config

import (
	"strings"
	"testing"
	"unicode"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/collectors/logs/classify"
	"github.com/kvscope/kvscope/internal/model"
)

func TestLimitsAreNamed(t *testing.T) {
	const pattern = "{regex: abcdefgh, kind: transfer_failed, cause: x},"
	for content, want := range map[string]string{
		"thresholds: {" + strings.Repeat("a,", 5000) + "}":                                            `"a" already defined at line 1`,
		"mute: [" + strings.Repeat("a,", 20_000) + "]":                                                "more than 20000 values",
		"engines: [&a {mute: [" + strings.Repeat("a,", 200) + "]}" + strings.Repeat(",*a", 200) + "]": "with its aliases written out",
		"engines: &a [*a]": "an alias holds itself",
		"engines: " + strings.Repeat("[", 100) + strings.Repeat("]", 100): "more than 64 deep",
		"log_patterns: [" + strings.Repeat(pattern, maxPatterns+1) + "]":  "the most is 100",
		"engines:\n  - match:\u00a0{name: a}\n    role: decode":           "line 2 has a non-breaking space",
	} {
		if _, err := Parse([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %.300v, want %q", content, err, want)
		}
	}
}

// FuzzParse wants a short, printable refusal, or settings that the detectors and the logs can use.
func FuzzParse(f *testing.F) {
	f.Add("thresholds: &t {partial_share: 25%, min_requests: 1_0}\nmute: [blocks_stranded]\n" +
		"engines:\n- match: {name: '*'}\n  role: Decode\n  pool: p\n  port: 8200\n  thresholds: *t\n- {match: {labels: 'a in (b)'}, ignore: true}")
	f.Add(`log_patterns: [{regex: 'failed on (?P<peer>\S+)', kind: transfer_failed, cause: efa, remedy: Look.}]`)
	f.Fuzz(func(t *testing.T, content string) {
		config, err := Parse([]byte(content))
		if err != nil {
			if text := err.Error(); len(text) > 5000 || strings.ContainsFunc(text, unicode.IsControl) {
				t.Errorf("the error is %q", text)
			}
			return
		}
		engine := &model.Engine{Identity: model.Identity{Name: "d", Pod: &model.Pod{Labels: map[string]string{"a": "b"}}}}
		access, set := config.Apply(engine, "d", model.Access{}), &engine.Policy.Thresholds
		for _, share := range []float64{set.PartialShare, set.FailedShare, set.ExpiredShare} {
			if inRange := share > 0 && share < 1; !inRange {
				t.Errorf("a share in %+v", set)
			}
		}
		if usable := min(set.MinRequests, set.RenewedLeases, set.HungSeconds, set.SlowFactor) >= 2 && set.ShortPromptTokens >= 0; !usable {
			t.Errorf("a count in %+v", set)
		}
		if access.Port < 0 || access.Port > 65535 || engine.Pool != model.CleanLabel(engine.Pool) {
			t.Errorf("access %+v, pool %q", access, engine.Pool)
		}
		if err := classify.New(builtin.Rules(), false).SetPatterns(config.LogPatterns()); err != nil {
			t.Error(err)
		}
	})
}
