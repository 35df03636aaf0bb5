package explain

import (
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

func died(file, function, exception string) string {
	return around("(EngineCore pid=7) ERROR 08-01 12:00:01 [core.py:1332] ", "")("EngineCore encountered a fatal error.\nTraceback (most recent call last):\n" +
		`  File "/x/vllm/` + file + `", line 5, in ` + function + "\n" + exception)
}

var (
	crash      = died("distributed/kv_transfer/kv_connector/v1/nixl/worker.py", "get_finished", "KeyError: 'p1'")
	otherCrash = died("model_executor/models/qwen3.py", "forward", "torch.OutOfMemoryError: CUDA out of memory")
)

const (
	noDevice  = "[1785585600.0] [n:7:0] ucp_context.c:1 UCX WARN network device 'mlx5_9:1' is not available\n"
	lostPeer  = "E0801 12:00:02.000000 9 nixl_agent.cpp:1] postXferReq: remote agent 'p1' was disconnected\n"
	slow      = "INFO 08-01 12:00:00 [metrics.py:103] KV Transfer metrics: Num successful transfers=6, Avg MB per transfer=512.0, Throughput (MB/s)=490.5\n"
	libfabric = "2026-08-01 12:00:00 NIXL INFO    _api.py:363 Backend LIBFABRIC was instantiated\n"
	gpuTable  = "[1785585600.0] [n:7:0] | remote memory read by ucp_get*(multi) into cuda/GPU0 from cuda/dev[0] |\n[1785585600.0] [n:7:0] | 1..inf | "
)

func TestCrashRanksAboveWhatDidNotBringItOn(t *testing.T) {
	for name, test := range map[string]struct {
		logs []string
		want []model.Cause
	}{
		"its peers' symptoms": {
			[]string{noDevice + expiry + timeout + lostPeer, crash},
			[]model.Cause{catalogue.ConnectorCrashed, catalogue.UCXDeviceUnavailable, catalogue.SideChannelTimeout, catalogue.PeerDisconnected, catalogue.LeaseExpired},
		},
		"its own failed handshake": {[]string{around("(EngineCore pid=7) ", "")(timeout) + crash}, []model.Cause{catalogue.SideChannelTimeout, catalogue.ConnectorCrashed}},
	} {
		var got []model.Cause
		for _, finding := range explained(t, test.logs...).Findings() {
			got = append(got, finding.Cause)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestWhatTheTextSays(t *testing.T) {
	const offload = "INFO 08-01 12:00:00 [factory.py:62] Creating v1 connector with name: OffloadingConnector and engine_id: e\n"
	const loadFailed = "ERROR 08-01 12:00:00 [scheduler.py:2984] Failing 1 request(s) due to KV load failure\n"
	for name, test := range map[string]struct {
		logs        []string
		says, lacks string
	}{
		"nothing known":          {[]string{"hello\n"}, "Nothing about KV transfer was recognised", "Not judged"},
		"healthy figures":        {[]string{strings.Replace(slow, "490.5", "49000", 1)}, "Recognised: vLLM's transfer figures.", "Not judged"},
		"an error of UCX's":      {[]string{"[1785585600.0] [n:7:0] x.c:1 UCX ERROR odd\n"}, "1 error line that kvscope cannot tie to KV transfer, such as:\n  > odd", "Root cause"},
		"another crash":          {[]string{expiry, otherCrash}, "crashed outside KV transfer, which may fail its peers' transfers:\n  > torch.OutOfMemoryError", "connector_crashed"},
		"one without a heading":  {[]string{"Traceback (most recent call last):\n  File \"/x/vllm/v1/engine/core.py\", line 5, in run_engine_core\nOSError: gone\n"}, "crashed outside KV transfer", "Root cause"},
		"Ctrl-C":                 {[]string{died("v1/engine/core.py", "run_engine_core", "KeyboardInterrupt")}, "Nothing found", "crashed"},
		"an unknown logger's":    {[]string{"12:00 Acme ERROR: no space\nprovider error: (7) bad key\nE20260801 12:00:00.1 7 pool.cpp:3] lost\n"}, "3 error lines", "Root cause"},
		"a signal alone":         {[]string{"Fatal Python error: Aborted\n"}, "Not judged", "outside KV transfer"},
		"a C++ exception":        {[]string{"terminate called after throwing an instance of 'x'\n  what():  rail 2 is down\n @ 0x7f00aa  nixlAgent::poll()\n"}, "> what(): rail 2 is down", "Nothing found"},
		"copied from a pane":     {[]string{around("│ ", "   │")(crash)}, "> KeyError: 'p1'\n", "│"},
		"a lone unknown read":    {[]string{"Potentially invalid KV blocks for unrecognized request r were retrieved\n"}, "A few are normal", "critical"},
		"a cache fails":          {[]string{offload + loadFailed}, "Not judged: 1 error line", "prefill is up"},
		"another engine's fails": {[]string{offload, loadFailed}, "transfer_failed", "Not judged"},
		"slow on UCX":            {[]string{slow}, "UCX_PROTO_INFO", "FI_LOG_LEVEL"},
		"slow on libfabric":      {[]string{libfabric + slow}, "FI_LOG_LEVEL", "UCX"},
		"slow, yet zero-copy":    {[]string{gpuTable + "zero-copy | rc_mlx5/mlx5_0:1 |\n" + slow}, "Nothing found", "low_throughput"},
		"emulated over RDMA":     {[]string{gpuTable + "software emulation | rc_mlx5/mlx5_0:1 |\n"}, "nvidia_peermem", "its RDMA devices"},
	} {
		if text := explained(t, test.logs...).Text(); !strings.Contains(text, test.says) || strings.Contains(text, test.lacks) {
			t.Errorf("%s: want %q and not %q in:\n%s", name, test.says, test.lacks, text)
		}
	}
}
