package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

func finding() model.Finding {
	return model.Finding{
		Engine: "llm/decode-0", Pool: "llm/qwen", Kind: model.TransferStopped, Cause: catalogue.ParamsNotForwarded,
		Severity: model.Critical, Summary: "No KV arrives.", Remedy: "Fix the router.",
		RaisedAt: time.Date(2026, 12, 25, 9, 0, 0, 0, time.FixedZone("CET", 3600)),
	}
}

func TestJSONHasListsAndUTCTimes(t *testing.T) {
	cleared := finding()
	cleared.Evidence, cleared.ClearedAt, cleared.Muted = []string{"9 requests"}, new(cleared.RaisedAt.Add(time.Minute)), true
	const common = `{"engine":"llm/decode-0","pool":"llm/qwen","kind":"transfer_stopped","cause":"params_not_forwarded",` +
		`"severity":"critical","summary":"No KV arrives.",`
	const raised = `"remedy":"Fix the router.","raised_at":"2026-12-25T08:00:00Z",`

	for want, findings := range map[string][]model.Finding{
		``: nil,
		common + `"evidence":[],` + raised + `"cleared_at":null}`:                                            {finding()},
		common + `"evidence":["9 requests"],` + raised + `"cleared_at":"2026-12-25T08:01:00Z","muted":true}`: {cleared},
	} {
		var written, got bytes.Buffer
		if err := errors.Join(JSON(&written, findings), json.Compact(&got, written.Bytes())); err != nil {
			t.Fatal(err)
		}
		if want = `{"findings":[` + want + `]}`; got.String() != want {
			t.Errorf("\n got %s\nwant %s", &got, want)
		}
	}
}

func TestTextIsFoldedAndSaysWhenAFindingCleared(t *testing.T) {
	muted := finding()
	muted.Muted, muted.ClearedAt = true, new(muted.RaisedAt.Add(90*time.Second))
	muted.Evidence = []string{strings.Repeat("evidence ", 12), "More."}

	for want, f := range map[string]model.Finding{
		`CRITICAL  transfer_stopped / params_not_forwarded  on llm/decode-0 (pool llm/qwen)
  No KV arrives.
  Raised 2026-12-25 08:00:00 UTC, still active.
  Next: Fix the router.
`: finding(),
		`MUTED  transfer_stopped / params_not_forwarded  on llm/decode-0 (pool llm/qwen)
  No KV arrives.
  Raised 2026-12-25 08:00:00 UTC, cleared 1m30s later.
  - evidence evidence evidence evidence evidence evidence evidence evidence evidence evidence
    evidence evidence
  - More.
  Next: Fix the router.
`: muted,
	} {
		if diff := cmp.Diff(want, Text(f)); diff != "" {
			t.Errorf("text (-want +got):\n%s", diff)
		}
	}
}

func TestBlindSpotsShareALinePerReason(t *testing.T) {
	got := BlindSpots(model.Assessment{Verdicts: []model.Verdict{
		{Kind: model.TransferFailed, Judgement: model.Healthy},
		{Kind: model.TransferStopped, Missing: "no token counts"},
		{Kind: model.BlocksStranded, Missing: "no expiry count"},
		{Kind: model.TransferPartial, Missing: "no token counts"},
	}})
	want := []string{"transfer_stopped, transfer_partial cannot tell: no token counts", "blocks_stranded cannot tell: no expiry count"}
	if !cmp.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
