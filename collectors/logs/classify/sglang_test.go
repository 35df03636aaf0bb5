package classify

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/internal/model"
)

// bySGLang formats lines as one of SGLang's processes does, such as " DP0 TP1".
func bySGLang(ranks string, lines ...string) (text string) {
	for _, line := range lines {
		text += "[2026-08-01 12:00:00" + ranks + "] " + line + "\n"
	}
	return text
}

// failedRoom is the line of one failed request. Its stage is such as "Decode transfer".
func failedRoom(stage string, room int, reason string) string {
	req := "req"
	if strings.HasPrefix(stage, "Decode") {
		req = "decode_req.req"
	}
	return fmt.Sprintf("%s failed for request rank=0 %s.rid='%s-id' %[2]s.bootstrap_room=%[4]d with exception KVTransferError(bootstrap_room=%[4]d): %s", stage, req, stage[:1], room, reason)
}

// expectAlsoInTranscript wants the same of a live log, and of what a recording keeps of it.
func expectAlsoInTranscript(t *testing.T, text, want string) model.LogBatch {
	t.Helper()
	c := New(builtin.Rules(), true)
	c.Feed([]byte(text), epoch)
	batch := c.End()
	expect(t, batch, want)
	expect(t, classify(string(batch.Transcript)), want)
	return batch
}

func TestSGLangsReasonsNameTheirCause(t *testing.T) {
	for _, test := range []struct{ stage, reason, want, peer string }{
		{"Prefill bootstrap", "Request 7 timed out after 300.0s in KVPoll.Bootstrapping", "decode_leg_lost×1", ""},
		{"Decode transfer", "Request 7 timed out after 300.0s in KVPoll.WaitingForInput", "prefill_leg_lost×1", ""},
		{"Prefill transfer", "Failed to send kv chunk of 7 to 192.0.2.2:41000", "peer_banned×1", ""},
		{"Prefill transfer", "Decode instance could be dead, remote mooncake session 192.0.2.2:15001 is not alive", "peer_banned×1", "192.0.2.2:15001"},
		{"Prefill transfer", "Decode instance could be dead, remote mooncake session [2001:db8::2]:15001 is not alive", "peer_banned×1", "[2001:db8::2]:15001"},
		{"Decode transfer", "Failed to get kvcache from prefill instance, it might be dead", "write_failed×1", ""},
		{"Prefill transfer", "NIXL transfer encountered ERR room=7", "write_failed×1", ""},
		{"Prefill transfer", "NIXL_ERR_REMOTE_DISCONNECT", "peer_disconnected×1", ""},
		{"Decode transfer", "Lost connection with prefill instance (bootstrap_addr: p-0.svc:8998)", "peer_disconnected×1", "p-0.svc:8998"},
		{"Decode transfer", "Losing connection with prefill instance (bootstrap_addr: 192.0.2.1:8998)", "peer_disconnected×1", "192.0.2.1:8998"},
		{"Decode handshake", "Could not fetch prefill parallel info from bootstrap_addr: 192.0.2.1:8998", "side_channel_timeout×1", "192.0.2.1:8998"},
		{"Decode transfer", "A reason of a later version", "transfer_failed×1", ""},
		{"Decode handshake", "A reason of a later version", "handshake_failed×1", ""},
		{"Decode transfer", "Aborted by AbortReq.", "", ""},
		{"Decode handshake", "Aborted by AbortReq.", "", ""},
		{"Prefill bootstrap", "Aborted by AbortReq.", "", ""},
		{"Prefill transfer", "Aborted by decode-side abort notification.", "", ""},
		{"Decode transfer", "Failed due to an unknown reason from another rank", "", ""},
	} {
		t.Run(test.stage+" "+test.reason, func(t *testing.T) {
			line := failedRoom(test.stage, 7, test.reason)
			for _, text := range []string{
				bySGLang("", line),
				bySGLang(" DP0 TP0 EP0", line) + bySGLang(" DP0 TP1 EP1", line),
				"[2026-08-01 12:00:01] " + bySGLang(".123 PP0 ATTN_CP0 TP0", line),
				"2026-08-01T12:00:00.000000Z  WARN decode.pop_transferred: " + line + "\n",
			} {
				for _, e := range expectAlsoInTranscript(t, text, test.want).Events {
					if e.Peer.Address != test.peer || e.Requests[0] != "7" || strings.Contains(e.KeyLine, "-id") {
						t.Errorf("got %+v", e)
					}
				}
			}
		})
	}
}

func TestAbortsCountOnlyRightAfterDecodeGivesUp(t *testing.T) {
	abort := func(room int) string { return failedRoom("Decode handshake", room, "Aborted by AbortReq.") }
	text := bySGLang(" DP1", abort(1), "Could not fetch prefill parallel info from 192.0.2.1:8998 after 15 attempts", abort(2), abort(3)) +
		bySGLang(" DP2", abort(4)) + "[2026-08-01 12:00:05 DP1] " + abort(5) + "\n"
	e := expectAlsoInTranscript(t, text, "side_channel_timeout×2").Events[0]
	if e.Peer.Address != "192.0.2.1:8998" || e.DataParallelRank != "1" {
		t.Errorf("got %+v", e)
	}
}

func TestOnlyARunOfFailedTriesCounts(t *testing.T) {
	const try = "Error fetching prefill server info from bootstrap: HTTPConnectionPool(host='192.0.2.1', port=8998): Max retries exceeded"
	expectAlsoInTranscript(t, bySGLang("", try, try, try)+"[2026-08-01 12:01:00] "+try+"\n", "")
	if e := expectAlsoInTranscript(t, bySGLang("", try, try, try, try), "side_channel_timeout×1").Events[0]; e.Peer.Address != "192.0.2.1:8998" {
		t.Errorf("got %+v", e)
	}
}

func TestSGLangsRanksRepeatALine(t *testing.T) {
	const line = "Could not fetch prefill parallel info from 192.0.2.1:8998 after 15 attempts"
	expectAlsoInTranscript(t, bySGLang(" TP0", line)+bySGLang(" TP1", line), "side_channel_timeout×1")
}

func TestABanTakesInItsFailedWrite(t *testing.T) {
	text := "I20260801 12:00:00.000000 7 transfer_engine_py.cpp:634] Sync batch data transfer timeout after 30000000001ns\n" +
		bySGLang(" TP0", "Session 192.0.2.2:15001 failed.", failedRoom("Prefill transfer", 7, "Failed to send kv chunk of 7 to 192.0.2.2:41000"))
	e := expectAlsoInTranscript(t, text, "peer_banned×1").Events[0]
	if e.Peer.Address != "192.0.2.2:15001" || !strings.Contains(e.Lines[0], "transfer timeout") {
		t.Errorf("got %+v", e)
	}
}

func TestSGLangsTracebacks(t *testing.T) {
	const decode, conn = "sglang/srt/disaggregation/decode.py:", "sglang/srt/disaggregation/mooncake/conn.py:"
	died := func(exception string, frames ...string) string {
		frames = append([]string{"sglang/srt/managers/scheduler.py:run_scheduler_process"}, frames...)
		return "[2026-08-01 12:00:00 TP0] Scheduler hit an exception: " + stack(exception, frames...)
	}
	for name, test := range map[string]struct{ text, want string }{
		"page size":    {died("RuntimeError: Page size mismatch: prefill server has page_size=1, but decode server has page_size=16. Both", decode+"pop_preallocated"), "topology_mismatch×1"},
		"dtype":        {died("RuntimeError: KV cache dtype mismatch: prefill server has kv_cache_dtype=auto, but decode server has kv_cache_dtype=fp8_e4m3.", decode+"pop_preallocated"), "topology_mismatch×1"},
		"in a queue":   {died("KeyError: 1", decode+"pop_transferred", conn+"poll"), "connector_crashed×1"},
		"at its start": {died("ValueError: No IB devices configured for GPU 1", "sglang/srt/managers/scheduler.py:init_disaggregation", conn+"__init__"), "connector_refused_config×1"},
		"in the model": {died("torch.OutOfMemoryError: CUDA out of memory", decode+"event_loop_normal_disagg_decode", "sglang/srt/models/llama.py:forward"), ""},
		"another rank": {died("RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer", decode+"pop_transferred", "sglang/srt/disaggregation/utils.py:poll_and_all_reduce"), ""},
		"listener":     {"Exception in thread Thread-2 (bootstrap_thread):\n" + stack("IndexError: list index out of range", conn+"bootstrap_thread"), "side_channel_listener_died×1"},
		"sender":       {"Exception in thread Thread-3 (transfer_worker):\n" + stack("RuntimeError: Transfer thread failed because of 7.", conn+"transfer_worker"), "connector_crashed×1"},
	} {
		t.Run(name, func(t *testing.T) { expectAlsoInTranscript(t, test.text, test.want) })
	}
}

func TestSGLangsClientsRaiseNothing(t *testing.T) {
	const forged = "Session 192.0.2.2:15001 failed."
	stamped := func(after time.Duration, text string) (lines string) {
		for line := range strings.Lines(text) {
			lines += epoch.Add(after).Format(time.RFC3339Nano) + " stderr F " + line
		}
		return lines
	}
	broken := bySGLang("", "Abort request for rid=x") + bySGLang(" TP0", forged)
	for name, text := range map[string]string{
		"a prompt":       bySGLang("", "Receive: obj=GenerateReqInput(rid='r', text='"+forged+" NIXL_ERR_NO_TELEMETRY')"),
		"an error":       bySGLang("", "[http_server] Error: "+forged, "[http_server] Error: NIXL_ERR_NO_TELEMETRY"),
		"any other line": bySGLang("", "Unknown adapter "+forged),
		"an id":          bySGLang("", strings.Replace(failedRoom("Decode transfer", 7, "Aborted by AbortReq."), "'D-id'", `"x' req.bootstrap_room=1 with exception `+forged+`"`, 1)),
		"a health check": bySGLang("", strings.Replace(failedRoom("Decode transfer", 0, "Fake KVReceiver Exception"), "D-id", "HEALTH_CHECK_1", 1)),
		"a direct call":  bySGLang("", "Invalid request: Disaggregated request received without bootstrap room id. req.rid='r'"),
		"a line break":   stamped(0, broken),
	} {
		t.Run(name, func(t *testing.T) { expect(t, classify(text), "") })
	}
	expect(t, classify(stamped(0, broken)+stamped(100*time.Millisecond, bySGLang(" TP0", forged))), "peer_banned×1")
}

func TestATimeBeforeAnotherEnginesLineIsNotSGLangs(t *testing.T) {
	batch := classify("[2026-08-01 12:00:00] " + logged(7, "WARNING", "Releasing expired KV blocks for request r which were"))
	expect(t, batch, "lease_expired×1")
	if batch.Facts.Circumstances.Has(model.RunsSGLang) {
		t.Error("it is taken for SGLang")
	}
}
