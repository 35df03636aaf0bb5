package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

func TestLogPatternsAreRead(t *testing.T) {
	config, err := Parse([]byte(`log_patterns:
  - regex: 'fi_read failed for (?P<request>\S+)'
    kind: transfer_failed
    cause: efa_read_failed
    summary: An EFA read failed.
    remedy: >
      Check the security
      group.
  - {regex: 'lease lost', kind: blocks_stranded, cause: lease_expired}
`))
	if err != nil {
		t.Fatal(err)
	}
	want := []model.LogPattern{
		{Regex: `fi_read failed for (?P<request>\S+)`, Kind: model.TransferFailed, Cause: "efa_read_failed", Summary: "An EFA read failed.", Remedy: "Check the security group."},
		{Regex: "lease lost", Kind: model.BlocksStranded, Cause: catalogue.LeaseExpired},
	}
	if diff := cmp.Diff(want, config.LogPatterns()); diff != "" {
		t.Error(diff)
	}
	if config, err := Parse([]byte("log_patterns:\n# - regex: a\n")); err != nil || config.LogPatterns() != nil {
		t.Errorf("an empty section gave %v, %v", config, err)
	}
}

func TestBadLogPatternsAreRefused(t *testing.T) {
	const good = "{regex: boom, kind: transfer_failed, cause: boom}"
	for entry, want := range map[string]string{
		`{regex: 'a(', kind: transfer_failed, cause: a}`:                "line 1: expected a regular expression in RE2 syntax (missing closing )",
		`{regex: 'a|', kind: transfer_failed, cause: a}`:                "does not match an empty line",
		`{regex: "\bboom", kind: transfer_failed, cause: a}`:            "in single quotes",
		`{regex: '(?P<id>a)', kind: transfer_failed, cause: a}`:         "request, peer or address",
		`{regex: [a], kind: transfer_failed, cause: a}`:                 "not a list or mapping",
		`{regex: a, kind: broken, cause: a}`:                            "expected a kind (misconfigured, ",
		`{regex: a, kind: transfer_failed, cause: Bad Thing}`:           "expected a cause",
		`{regex: a, kind: transfer_failed, cause: misconfigured}`:       "not a kind's name",
		`{regex: a, kind: transfer_failed, cause: lease_expired}`:       "is a cause of blocks_stranded, not of transfer_failed",
		`{regex: a, kind: transfer_failed}`:                             "entry 1 needs a regex, a kind and a cause",
		`{regex: a, kind: transfer_failed, cause: a, remedy: "\e[31m"}`: "printable text",
		`{match: a}`: `unknown key "match": the keys here are regex, kind,`,
		strings.Repeat(good+",", maxPatterns) + good: "the most is 100",
	} {
		if _, err := Parse([]byte("log_patterns: [" + entry + "]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s:\n got %v\nwant %s", entry, err, want)
		}
	}
}
