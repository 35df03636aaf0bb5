package classify

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
)

func TestDataParallelEnginesAreToldApart(t *testing.T) {
	as := func(title, text string) string { return strings.ReplaceAll(text, "Worker_TP0", title) }
	timeout := func(pid int) string { return failed(pid, "Handshake with p_dp3 failed", "_nixl_handshake", again) }
	const byID = "NIXL transfer failure: transfer_failed | Context: {'engine_id': '%s', 'remote_engine_id': 'p_dp3'}\n"
	for _, test := range []struct{ name, log, want string }{
		{"no rank but the peer's", timeout(1) + fmt.Sprintf(byID, "d"), ":1 :1"},
		{"engine core", as("EngineCore_DP12", timeout(1)), "12:1"},
		{"Ray's worker", prefixed("(EngineCore_DP1 pid=9) ", as("RayWorkerWrapper", timeout(1))), "1:1"},
		{"JSON", `{"vllm_process_name": "Worker_DP2_TP0", "message": "Handshake with p failed"}`, "2:1"},
		{"own id", fmt.Sprintf(byID, "d_dp1"), "1:1"},
		{"tag before id", "(Worker_DP5 pid=1) " + fmt.Sprintf(byID, "d_dp1"), "5:1"},
		{
			"tensor ranks merge, engines do not",
			interleave(as("Worker_DP0_TP0", timeout(1)), as("Worker_DP0_TP1", timeout(2)), as("Worker_DP1_TP0_EP2", timeout(3))),
			"0:1 1:1",
		},
		{
			"heading with another's tag",
			strings.Replace(as("Worker_DP1", timeout(1)), "Worker_DP1 pid=1", "Worker_DP0 pid=2", 1),
			"1:1",
		},
		{
			"another engine's aftermath counts",
			as("Worker_DP0", timeout(1)) + as("EngineCore_DP1", logged(2, "ERROR", "Failing 4 request(s) due to KV load failure")),
			"0:1 1:4",
		},
		{
			"NIXL's own line has no tag",
			glog + "remote agent 'x' was disconnected\n" + as("Worker_DP1", logged(2, "ERROR", "nixlRemoteDisconnectError: NIXL_ERR_REMOTE_DISCONNECT")),
			"1:1",
		},
	} {
		text := test.log
		for _, from := range []string{"its log", "its transcript"} {
			c := New(builtin.Rules(), true)
			c.Feed([]byte(text), epoch)
			batch := c.End()
			var got []string
			for _, e := range batch.Events {
				got = append(got, fmt.Sprintf("%s:%d", e.DataParallelRank, e.Count))
			}
			if diff := cmp.Diff(test.want, strings.Join(got, " ")); diff != "" {
				t.Errorf("%s, from %s:\n%s", test.name, from, diff)
			}
			text = string(batch.Transcript)
		}
	}
}

func TestStormOfRanksIsBounded(t *testing.T) {
	const ranks = 2 * maxRankEvents
	var text strings.Builder
	for rank := range ranks {
		fmt.Fprintf(&text, "(Worker_DP%d pid=1) Transfer failed with state ERR\n", rank)
	}
	events, total := classify(text.String()).Events, 0
	for _, e := range events {
		total += e.Count
	}
	if len(events) > maxRankEvents+1 || total != ranks {
		t.Errorf("%d events count %d failures", len(events), total)
	}
}
