package catalogue

import "github.com/kvscope/kvscope/internal/model"

// KVCorrupt is a cause that only `kvscope verify` can see.
const KVCorrupt model.Cause = "kv_corrupt"

var verifiedCauses = []CauseEntry{{
	Cause:   KVCorrupt,
	Meaning: "they count as successes, but decode's answers from that KV are wrong",
	Harm:    "Clients get wrong answers with HTTP 200, and no metric or log shows it.",
	Confirm: "Run `kvscope verify` with `--prefill` again: decode's greedy answer differs from prefill's only when its KV was transferred.",
	Remedy: "Take the pair out of service: clients get wrong answers with HTTP 200. Check that both engines have the same weights, KV cache dtype, layout and " +
		"attention backend, and that enforce_handshake_compat is not off. Roll back the last change of vLLM or its transport. If one pair alone has it, check GPUDirect RDMA on its nodes.",
}}
