package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Causes of Misconfigured that the settings show of an engine whose router sends both legs at once.
const (
	BootstrapOnLoopback model.Cause = "bootstrap_on_loopback"
	FakeBackend         model.Cause = "fake_backend"
	MooncakeOnTCP       model.Cause = "mooncake_on_tcp"
	MetricsOff          model.Cause = "metrics_off"
)

var legSettingCauses = []CauseEntry{
	{
		Cause:   BootstrapOnLoopback,
		Meaning: "prefill's bootstrap server listens where no decode in another pod or on another node can reach it",
		Harm:    "Every request from such a decode fails after about 14 s, and its log calls that a cancellation.",
		Confirm: "`ss -ltn` in the engine's namespace shows the bootstrap port, 8998 by default, on 127.0.0.1.",
		Remedy:  "Start prefill with --host 0.0.0.0, or with its own routable address. SGLang's bootstrap server binds --host too, which is 127.0.0.1 unless it is given.",
	},
	{
		Cause:   FakeBackend,
		Meaning: "its transfer backend moves no KV, and only pretends to",
		Harm:    "Decode answers from a cache that holds nothing of the prompt, so answers are wrong, with no error anywhere.",
		Confirm: "Its arguments have --disaggregation-transfer-backend fake.",
		Remedy:  "Use mooncake or nixl, the same on prefill and decode. fake is for benchmarks of one side alone.",
	},
	{
		Cause:   MooncakeOnTCP,
		Meaning: "Mooncake will move the KV over TCP, and reports no error for it",
		Harm:    "KV moves many times slower than over RDMA, and a write that takes over 30 s gets its decode banned.",
		Confirm: "The log has 'Found 0 HCAs' or 'MC_FORCE_TCP is set' as the engine starts, and no 'installTransport, type=rdma'.",
		Remedy: "Unset MC_FORCE_TCP, since any value forces TCP, and use the backend mooncake in place of mooncake_tcp. " +
			"Give the engine the node's RDMA devices, and restart it.",
	},
	{
		Cause:   MetricsOff,
		Meaning: "it serves no metrics",
		Harm:    "kvscope cannot count its transfers or failures. It still reads the queues from memory and the log, where it may.",
		Confirm: "Its /metrics answers 404.",
		Remedy:  "Start it with --enable-metrics.",
	},
}
