package explain

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestBothSidesLogsAreJoined(t *testing.T) {
	failed := func(stage string, room int, reason string) string {
		return fmt.Sprintf("[2026-08-01 12:00:00 TP0] %s failed for request rank=0 req.rid='%c' req.bootstrap_room=%d with exception KVTransferError(bootstrap_room=%[3]d): %s\n", stage, stage[0], room, reason)
	}
	decodeWaits := failed("Decode transfer", 1, "Request 1 timed out after 300.0s in KVPoll.WaitingForInput")
	const prefillWaits = "Request 1 timed out after 300.0s in KVPoll.Bootstrapping"
	const noCard = "I0801 12:00:00.000000 7 transfer_engine_impl.cpp:273] Topology discovery complete. Found 0 HCAs.\n"
	for name, test := range map[string]struct{ one, other, want string }{
		"only decode waits":     {decodeWaits, "[2026-08-01 12:00:00] The server is fired up and ready to roll!\n", "prefill_leg_lost"},
		"only decode's log":     {decodeWaits, "", "transfer_hung"},
		"prefill fails others":  {decodeWaits, failed("Prefill transfer", 2, "NIXL transfer encountered ERR room=2"), "write_failed transfer_hung"},
		"each for its own":      {decodeWaits, failed("Prefill bootstrap", 2, prefillWaits), "prefill_leg_lost decode_leg_lost"},
		"each for the other":    {decodeWaits, failed("Prefill bootstrap", 1, prefillWaits), "transfer_hung"},
		"prefill's write fails": {decodeWaits, failed("Prefill transfer", 1, "NIXL transfer encountered ERR room=1"), "write_failed transfer_hung"},
		"a ban": {
			failed("Decode transfer", 1, "Failed to get kvcache from prefill instance, it might be dead"),
			failed("Prefill transfer", 1, "Failed to send kv chunk of 1 to 192.0.2.2:41000"), "peer_banned write_failed",
		},
		"prefill has gone": {
			"[2026-08-01 12:00:00] Lost connection with prefill instance (bootstrap_addr: 192.0.2.1:8998), 1 requests affected\n",
			"[2026-08-01 12:00:14] Could not fetch prefill parallel info from 192.0.2.1:8998 after 15 attempts\n", "peer_disconnected side_channel_timeout",
		},
		"no card":            {noCard, "", "tcp_fallback"},
		"no card but NVLink": {noCard + "I0801 12:00:00.000001 7 transfer_engine_impl.cpp:378] Using NVLink transport (forced or no HCA detected)\n", "", ""},
	} {
		for _, logs := range [][]string{{test.one, test.other}, {test.other, test.one}} {
			e := explained(t, logs...)
			var causes []string
			for _, f := range e.Findings() {
				causes = append(causes, string(f.Cause))
			}
			if !slices.Equal(causes, strings.Fields(test.want)) || strings.Contains(e.Text(), "LLM") {
				t.Errorf("%s: want %s, got\n%s", name, test.want, e.Text())
			}
		}
	}
}
