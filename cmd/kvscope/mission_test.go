package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestOneFaultOfARealPairIsOneFindingToActOn(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"silent-zero-drop":         "decode transfer_stopped/params_not_forwarded",
		"stranded":                 "prefill blocks_stranded/never_claimed",
		"handshake-hash-mismatch":  "decode handshake_failed/compat_hash_mismatch",
		"block-size-mismatch":      "decode handshake_failed/topology_mismatch",
		"decode-without-connector": "decode transfer_stopped/undetermined, decode misconfigured/connector_missing", // the harm that pages, and its setting
	} {
		t.Run(name, func(t *testing.T) {
			dir := testenv.Unpack(t, testenv.Shared(t, "recordings/"+name+".tar.xz"))
			var replayed struct{ Findings []model.Finding }
			if err := json.Unmarshal([]byte(start(t, "replay --json %s", dir).exits(1).stdout.String()), &replayed); err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, f := range replayed.Findings {
				if f.Severity != model.Info {
					got = append(got, fmt.Sprintf("%s %s/%s", f.Engine, f.Kind, f.Cause))
				}
			}
			if strings.Join(got, ", ") != want {
				t.Errorf("got %q, want only %q", got, want)
			}
		})
	}
}
