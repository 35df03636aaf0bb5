package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Causes that the times and sizes of transfers show.
const (
	TransferHung        model.Cause = "transfer_hung"
	DescriptorsInflated model.Cause = "descriptors_inflated"
	SlowPeer            model.Cause = "slow_peer"
	SpeedFell           model.Cause = "speed_fell"
)

var hangingCauses = []CauseEntry{{
	Cause:   TransferHung,
	Meaning: "requests wait for a transfer that does not begin, or does not end",
	Harm:    "Those requests keep their blocks on decode, whose cache fills. vLLM never times them out; SGLang does after minutes.",
	Confirm: "`kvscope_nixl_oldest_open_transfer_age_seconds` grows, and the finding names the peer; or requests wait (with vLLM, `kvscope_requests_deferred`) while no transfer ends.",
	Remedy: "Check that the peer's workers still run (not stopped, swapped out or stuck on a GPU), and that the link to it is up. " +
		"Take that peer out of the router's pool. If the requests go on waiting once it is back or gone, restart this engine.",
}}

var measuredSlownessCauses = []CauseEntry{
	{
		Cause:   DescriptorsInflated,
		Meaning: "it moves in many more, and smaller, pieces than it needs to",
		Harm:    "Each transfer takes longer to post and to move, though its bytes are the same.",
		Confirm: "`kvscope_nixl_descriptors_total` has risen per received token, or `kvscope_nixl_transfer_bytes_total` has fallen per descriptor.",
		Remedy: "Compare the vLLM version, attention backend, KV cache layout and --block-size with those before the restart; roll back if the change was not meant. " +
			"A larger --block-size on both sides, or cross-layer blocks, makes fewer descriptors.",
	},
	{
		Cause:   SlowPeer,
		Meaning: "transfers with one peer take several times as long as those with the others",
		Harm:    "The requests that pass through that peer wait longer for their first token.",
		Confirm: "Divide the rate of `kvscope_nixl_transfer_bytes_total` by that of `kvscope_nixl_transfer_seconds_total`, by peer.",
		Remedy: "Look at that peer and its node: its link's rate and errors, whether it has its RDMA devices, and its transport's settings. " +
			"Take it out of the router's pool meanwhile.",
	},
	{
		Cause:   SpeedFell,
		Meaning: "transfers take several times as long as those of like size used to",
		Harm:    "Every request on this engine waits longer for its first token.",
		Confirm: "`kvscope_connector_transfer_duration_seconds` has risen, and `kvscope_connector_transfer_size_bytes` has not.",
		Remedy: "Find what changed at that time: this engine's or its peers' image, transport settings, placement or links. " +
			"kvscope_kv_path_info shows which path carries the KV.",
	},
}
