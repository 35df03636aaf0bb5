package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// applied returns the engine llm/decode-0/dp1, of the model and pool qwen, under a config.
func applied(t *testing.T, text string) model.Engine {
	t.Helper()
	config, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	engine := model.Engine{Identity: model.Identity{Name: "llm/decode-0/dp1", Pool: "qwen"}, Model: "Qwen/Qwen3-32B"}
	config.Apply(&engine, "llm/decode-0", model.Access{})
	return engine
}

func TestLaterAndNarrowerSettingsWin(t *testing.T) {
	const text = `# A comment.
engines:
  - match: {name: "llm/*"}
    role: prefill
    pool: blue
    thresholds: &strict
      min_requests: 20
      partial_share: 0.3
  - match: {pool: blue}
    role: Decode
    thresholds:
      <<: *strict
      min_requests: 30
    mute: [params_not_issued]
  - match: {pool: qwen}
    role: aggregated
thresholds:
  min_requests: 10
  short_prompt_tokens: 0
  failed_share: 1%
  bypass_seconds: 600
mute:
  - blocks_stranded
  - transfer_partial/undetermined
`
	want := model.Engine{
		Identity: model.Identity{Name: "llm/decode-0/dp1", Role: model.RoleDecode, Pool: "blue"},
		Model:    "Qwen/Qwen3-32B",
		Policy: model.Policy{
			Thresholds: model.Thresholds{
				MinRequests: 30, ShortPromptSet: true, PartialShare: 0.3, FailedShare: 0.01,
				ExpiredShare: model.DefaultThresholds().ExpiredShare, RenewedLeases: model.DefaultThresholds().RenewedLeases,
				HungSeconds: model.DefaultThresholds().HungSeconds, SlowFactor: model.DefaultThresholds().SlowFactor, BypassSeconds: 600,
			},
			Mutes: []model.Mute{{Kind: model.BlocksStranded}, {Kind: model.TransferPartial, Cause: model.Undetermined}, {Cause: catalogue.ParamsNotIssued}},
		},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	for form, text := range map[string]string{
		"plain":            text,
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":           utf16,
		"document markers": "---\n" + text + "---\n",
		"trailing tabs":    strings.ReplaceAll(text, "0\n", "0\t\n"),
	} {
		if diff := cmp.Diff(want, applied(t, text)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", form, diff)
		}
	}
}

func TestEmptyFilesSetNothing(t *testing.T) {
	for _, text := range []string{"", "# nothing yet\n", "---\n", "{}", "thresholds:\nmute:\n#  - transfer_partial\nengines:\n"} {
		if got := applied(t, text).Policy; !cmp.Equal(got, model.Policy{Thresholds: model.DefaultThresholds()}) {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}

func TestMatchChoosesEngines(t *testing.T) {
	for match, want := range map[string]bool{
		`name: "*"`:                    true,
		`name: llm/decode-0/dp1`:       true,
		`name: llm/decode-0`:           true, // the server stands for all its engines
		`name: "*decode*"`:             true,
		`model: Qwen/*`:                true,
		`name: llm/*, pool: qwen`:      true,
		`name: llm/*, pool: other`:     false,
		`name: llm/decode-0/dp0`:       false,
		`name: decode-0`:               false,
		`name: llm/decode.0`:           false,
		`name: "llm/decode-[0-9]"`:     false,
		`model: qwen/*`:                false,
		`model: Qwen/*, name: other/*`: false,
	} {
		if got := applied(t, "engines: [{role: decode, match: {"+match+"}}]").Role == model.RoleDecode; got != want {
			t.Errorf("{%s} matches: %v", match, got)
		}
	}
}

func TestNumbersAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]float64{"2048": 2048, `"2048"`: 2048, "2_048": 2048, "1e3": 1000, "256.0": 256, "0200": 200} {
		if got := applied(t, "thresholds:\n  short_prompt_tokens: "+text).Policy.Thresholds.ShortPromptTokens; got != want {
			t.Errorf("size %s = %v, want %v", text, got, want)
		}
	}
	for text, want := range map[string]float64{"0.25": 0.25, ".25": 0.25, "25%": 0.25, "25 %": 0.25, "5e-2": 0.05} {
		if got := applied(t, "thresholds:\n  expired_share: "+text).Policy.Thresholds.ExpiredShare; got != want {
			t.Errorf("share %s = %v, want %v", text, got, want)
		}
	}
}

func TestErrorsNameTheLineAndTheRemedy(t *testing.T) {
	const (
		threshold = "thresholds:\n  "
		rule      = "engines:\n  - match: {name: a}\n    "
		match     = "engines:\n  - match:\n      "
	)
	for _, tc := range []struct{ text, want string }{
		{"threshold: {}", `line 1: unknown key "threshold": the keys here are thresholds, mute, engines and log_patterns`},
		{threshold + "min-requests: 9", `line 2: unknown key "min-requests": the keys here are min_requests, short_prompt_tokens,`},
		{threshold + "bypass: 9", "slow_factor, bypass_seconds"},
		{"thresholds: 9", "line 1: expected a mapping with the keys min_requests,"},
		{rule + "name: a", `line 3: unknown key "name": the keys here are match, role, pool, thresholds, mute, port, scheme and ignore`},
		{match + "role: decode", `line 3: unknown key "role": the keys here are name, model, pool, namespace and labels`},
		{"mute: []\nmute: []", `line 2: mapping key "mute" already defined at line 1`},
		{"hello", "line 1: expected a mapping with the keys thresholds, mute, engines and log_patterns"},
		{"mute: transfer_partial", "line 1: expected a list, with - before each entry"},
		{"engines:\n  - match: decode-0", "line 2: expected a mapping with the keys name, model, pool, namespace and labels"},
		{"engines:\n  - role: decode", "entry 1 has no match"},
		{"thresholds:\n\tmin_requests: 9", "indent with spaces"},
		{match + "name: *decode", "quote a value that starts with *"},
		{"mute: []\n---\nengines: []", "a second YAML document"},
		{"mute: []\n---\n---\nengines: []", "a second YAML document"},

		{threshold + "min_requests: 1", `line 2: expected a whole number from 2 to 1000000, not "1"`},
		{threshold + "min_requests: 8.5", "expected a whole number"},
		{threshold + "min_requests: NaN", "expected a whole number"},
		{threshold + "short_prompt_tokens: 2k", "expected a whole number"},
		{threshold + "short_prompt_tokens: 2,048", `no separator between its digits, not "2,048"`},
		{threshold + "short_prompt_tokens: 2.000", `no separator between its digits, not "2.000"`},
		{threshold + "partial_share: 20", `line 2: expected a share above 0 and below 1, such as 0.2 or 20%, not "20"`},
		{threshold + "partial_share: 0,2", "expected a share"},
		{threshold + "partial_share: NaN", "expected a share"},
		{rule + "role: both", `line 3: expected prefill, decode or aggregated, not "both"`},
		{rule + "pool: ''", `line 3: expected one name, not ""`},
		{"mute: [transfer_failed/params_not_issued]", "expected a kind, a cause or kind/cause ("},
		{match + "name: [a, b]", "expected one name, with * for any text, not a list or mapping"},
		{match + "name: “decode-*”", "straight quotes"},
		{match + "name: decode-0\u00a0", `no invisible character, not "decode-0\u00a0"`},

		{threshold + "min_requests:", "line 2: min_requests has no value"},
		{rule + "role: ~", "line 3: role has no value"},
		{match + "name:\n      pool: a", "line 3: name has no value"},
		{"mute:\n  -\n", "line 2: an entry is empty"},
	} {
		_, err := Parse([]byte(tc.text))
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "config.") {
			t.Errorf("%q:\n got %v\nwant %s", tc.text, err, tc.want)
		}
	}
}

func TestAThresholdMayBeAnAlias(t *testing.T) {
	if got := applied(t, "thresholds: {min_requests: &n 20, hung_seconds: *n}").Policy.Thresholds.HungSeconds; got != 20 {
		t.Errorf("got %v", got)
	}
}
