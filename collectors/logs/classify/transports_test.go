package classify

import (
	"strings"
	"testing"
)

func TestMooncakesOwnLines(t *testing.T) {
	for _, test := range []struct{ level, site, message, want, peer string }{
		{"W", "rdma_context", "GID is NULL, please check your GID index by specifying MC_GID_INDEX", "roce_gid_missing×1", ""},
		{"W", "rdma_context", "No suitable GID found on mlx5_0/1", "roce_gid_missing×1", ""},
		{"E", "rdma_context", "Failed to register memory 0x7f00: Bad address [14]", "memory_registration_failed×1", ""},
		{"E", "rdma_transport", "RdmaTransport: No available RNIC", "backend_init_failed×1", ""},
		{"E", "rdma_endpoint", "[Handshake] Failed to modify QP to RTR, check mtu, gid, peer lid, peer qp num: Connection timed out [110]", "remote_metadata_rejected×1", ""},
		{"W", "worker_pool", "Worker: Cannot make connection for endpoint: 192.0.2.2:15001@mlx5_1, mark it inactive", "remote_metadata_rejected×1", "192.0.2.2:15001"},
		{"E", "worker_pool", "Worker: Process failed for slice (opcode: 1, local_nic: mlx5_0, peer_nic: 192.0.2.2:15001@mlx5_1, retry_cnt: 0): local protection error", "rdma_completion_error×1", "192.0.2.2:15001"},
		{"W", "worker_pool", "Rail paused: peer=192.0.2.2:15001@mlx5_1 error_count=5 pause_ms=1000", "transfer_failed×1", "192.0.2.2:15001"},
		{"I", "transfer_engine_py", "Sync batch data transfer timeout after 30000000001ns", "write_failed×1", ""},
		{"I", "transfer_engine_impl", "Topology discovery complete. Found 0 HCAs.", "tcp_fallback×1", ""},
		{"I", "transfer_engine_impl", "Topology discovery complete. Found 10 HCAs.", "", ""},
		{"I", "transfer_engine_impl", "MC_FORCE_TCP is set, using TCP transport only", "", ""},
		{"E", "transfer_metadata", "Local segment descriptor not found", "", ""},
	} {
		t.Run(test.message, func(t *testing.T) {
			for _, date := range []string{"0801", "20260801"} {
				text := test.level + date + " 12:00:00.000000 139968835561280 " + test.site + ".cpp:291] " + test.message + "\n"
				for _, e := range expectAlsoInTranscript(t, text, test.want).Events {
					if e.KeyLine != test.message || e.Peer.Address != test.peer {
						t.Errorf("got %+v", e)
					}
				}
			}
		})
	}
}

func TestMooncakesHarmlessErrorIsNotQuoted(t *testing.T) {
	batch := classify("E0801 12:00:00.000000 7 transfer_metadata.cpp:1050] Local segment descriptor not found\n" + bySGLang("", "Session 192.0.2.2:15001 failed."))
	if len(batch.Events) != 1 || len(batch.Events[0].Transport) > 0 {
		t.Errorf("got %+v", batch.Events)
	}
}

func TestOtherConnectorsLines(t *testing.T) {
	const mooncake, moriio = "mooncake_connector", "moriio_connector"
	for _, test := range []struct{ site, message, want string }{
		{mooncake, "Request cmpl-1 timed out after 480 seconds without being sent. Freeing its blocks on the producer side.", "lease_expired×1"},
		{mooncake, "Sending to 192.0.2.2:15001 failed (ret=-1) after 30.0 (4 descriptors, 9 bytes)", "write_failed×1"},
		{mooncake, "Timeout waiting for P side ready: ['cmpl-1']", "senders_blocked×1"},
		{mooncake, "Missing transfer_id in kv_transfer_params from router!", "invalid_transfer_params×1"},
		{mooncake, "pulling kv_caches for ['cmpl-1', 'cmpl-2'] failed: Mooncake transfer engine returned -1", "write_failed×1"},
		{mooncake, "pulling kv_caches for ['cmpl-1'] failed: Timeout waiting for P side ready.", "senders_blocked×1"},
		{mooncake, `pulling kv_caches for ["'] failed: KV group count mismatch"] failed: P num blocks less than D`, "transfer_failed×1"},
		{mooncake, "MooncakeXferMetadata transfer failed for ['cmpl-1']: Resource temporarily unavailable", "transfer_failed×1"},
		{mooncake, "Failed to connect to bootstrap server http://192.0.2.1:8998: All connection attempts failed", "side_channel_timeout×1"},
		{mooncake, "Failed to find remote engine_id p from bootstrap server http://192.0.2.1:8998", "handshake_failed×1"},
		{moriio, "Reaped 3 deferred sends with no finished_sending notification after 60s.", "lease_expired×3"},
		{moriio, "Deferred write task for request r expired after 60.0s (remote blocks never arrived), marking done", "transfer_failed×1"},
		{moriio, "RDMA transfer failed for request r: SQ full (code=StatusCode.ERR_RDMA_OP).", "transfer_failed×1"},
		{moriio, "RDMA read TIMED OUT for req r after 120.0s", "transfer_failed×1"},
		{moriio, "Connection listener got unexpected message", "side_channel_listener_died×1"},
		{"nixl_connector", "Connection listener got unexpected message", ""},
	} {
		t.Run(test.message, func(t *testing.T) {
			expectAlsoInTranscript(t, "(Worker_TP0 pid=7) ERROR 08-01 12:00:00 ["+test.site+".py:100] "+test.message+"\n", test.want)
		})
	}
}

func TestLMCachesRetriesCountBySeconds(t *testing.T) {
	const retry = "(EngineCore_DP0 pid=7) [2026-08-01 12:00:00,107] LMCache WARNING: Failed to allocate memory object, retrying... (pd_backend.py:489:lmcache)\n"
	expectAlsoInTranscript(t, strings.Repeat(retry, 20), "")
	expectAlsoInTranscript(t, strings.Repeat(retry, 300), "receive_buffer_full×3")
}

func TestTensorRTsLines(t *testing.T) {
	for text, want := range map[string]string{
		"[08/01/2026-12:00:00] [TRT-LLM] [RANK 0] [W] Terminating context request 7 due to KV cache transfer timeout":                    "transfer_failed×1",
		"[08/01/2026-12:00:00] [TRT-LLM] [RANK 0] [W] Requesting cancellation for generation request 7 due to KV cache transfer timeout": "transfer_failed×1",
		"[08/01/2026-12:00:00] [TRT-LLM] [E] Error in kv cache transfer for generation requests":                                         "transfer_failed×1",
		"[TensorRT-LLM][ERROR] Assertion failed: Cannot assign cache transfer buffer kind=kv":                                            "receive_buffer_full×1",
	} {
		t.Run(text, func(t *testing.T) { expectAlsoInTranscript(t, text+"\n", want) })
	}
}
