package metrics

import (
	"strconv"

	"github.com/kvscope/kvscope/internal/model"
)

var workers = &Section{
	Title: "Read from the workers' memory",
	About: "Every rank holds its own copy of a request, so take the largest over an engine's ranks, not the sum. These are absent while the " +
		"source `connector` is down.",
}

func perRank(name, help string) *Metric {
	return workers.perEngine(Gauge, name, help, "rank")
}

// What the workers' memory shows.
var (
	ReqsToSend = perRank("reqs_to_send",
		"Finished requests whose blocks the rank holds for decode: the size of _reqs_to_send.")
	ReqsToSendOverdue = perRank("reqs_to_send_overdue",
		"Held requests that are past their deadline.")
	ReqsToSendOldestAge = perRank("reqs_to_send_oldest_age_seconds",
		"Age of the oldest held request, or 0 if there is none. A lower bound for one that came before kvscope looked.")
	ReqsToSendRenewed = perRank("reqs_to_send_renewed",
		"Held requests whose deadline a heartbeat from decode was seen to move.")
	ReqsToProcess = perRank("reqs_to_process",
		"Requests marked for hand-over that run or are held: the size of _reqs_to_process. It grows without end if prefill holds nothing.")
	Peers = perRank("connector_peers",
		"Engines with which the rank has finished a handshake. Dead ones linger.")
	Handshakes = perRank("connector_handshakes_in_flight",
		"Handshakes under way.")
	Receiving = perRank("connector_receives_in_flight",
		"Requests whose KV the rank is receiving.")
	Sending = perRank("connector_sends_in_flight",
		"Requests whose KV the rank is writing to decode, in push mode.")
	Lease = workers.perEngine(Gauge, "connector_lease_seconds",
		"How long a request is held without a heartbeat. Only where there are heartbeats, from vLLM 0.21.")
	ConnectorInfo = workers.perEngine(Gauge, "connector_info",
		"1, labelled with the settings that the NIXL connector runs with. The compatibility hash does not cover the last three.",
		"mode", "kv_role", "failure_policy", "buffer_device", "attention_backend", "block_size", "layout", "tensor_parallel_size")

	QueuedRequests = workers.perEngine(Gauge, "queued_requests",
		"Requests of an SGLang rank by what they wait for: peer, memory, transfer or compute. Unlike SGLang's own gauges, it stays true in a stall.", "rank", "stage")
	QueueOldestAge = workers.perEngine(Gauge, "queue_oldest_age_seconds",
		"How long the oldest of those requests has been in its stage, or 0 if there is none.", "rank", "stage")
	BannedPeers = perRank("banned_peers",
		"Decode ranks that a prefill rank refuses to write to, since a write to them failed. Dead ones linger.")
	ListenerUp = perRank("peer_listener_up",
		"1 while the thread that takes the peers' messages lives, and 0 once it has ended.")
)

func (out sink) queues(queues *model.Queues, name, pool, rank string) {
	for stage, queue := range queues.ByStage {
		out.value(QueuedRequests, float64(queue.Length), name, pool, rank, string(stage))
		if queue.Length == 0 || len(queue.Oldest) > 0 {
			out.value(QueueOldestAge, queue.OldestAge().Seconds(), name, pool, rank, string(stage))
		}
	}
	ifPresent(out, BannedPeers, queues.BannedCount, name, pool, rank)
	if queues.Listening != nil {
		out.flag(ListenerUp, *queues.Listening, name, pool, rank)
	}
}

func (out sink) state(a model.Assessment) {
	name, pool, ranks := a.Engine.Name, a.Engine.Pool, a.Engine.State.Value
	for i, rank := range ranks {
		value := func(metric *Metric, value float64) { out.value(metric, value, name, pool, rank.Rank) }
		if rank.Queues != nil {
			out.queues(rank.Queues, name, pool, rank.Rank)
			continue
		}
		value(ReqsToSend, float64(rank.HeldCount))
		value(ReqsToSendOverdue, float64(rank.Overdue))
		value(ReqsToSendOldestAge, a.Holdings[i].OldestAge.Seconds())
		value(ReqsToSendRenewed, float64(a.Holdings[i].Renewed))
		if d := rank.Details; d != nil {
			for metric, count := range map[*Metric]*int{ReqsToProcess: d.ToProcess, Peers: d.PeerCount, Handshakes: d.Handshakes, Receiving: d.Receiving, Sending: d.Sending} {
				ifPresent(out, metric, count, name, pool, rank.Rank)
			}
		}
	}

	d := model.DetailsOf(ranks)
	out.ifPositive(Lease, d.Lease.Seconds(), name, pool)
	if d.Kind != "" {
		out.value(ConnectorInfo, 1, name, pool, string(d.Kind), d.KVRole, d.FailurePolicy, d.BufferDevice, d.AttentionBackend,
			ifKnown(d.BlockSize), d.Layout, ifKnown(d.TensorParallel))
	}
}

func ifKnown(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}
