package metrics

import (
	"strconv"

	"github.com/kvscope/kvscope/internal/model"
)

func perRank(name, help string) *Metric {
	return perEngine(Gauge, name, help, "rank")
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
	Lease = perEngine(Gauge, "connector_lease_seconds",
		"How long a request is held without a heartbeat. Only where there are heartbeats, from vLLM 0.21.")
	ConnectorInfo = perEngine(Gauge, "connector_info",
		"1, labelled with the settings that the NIXL connector runs with. The compatibility hash does not cover the last three.",
		"mode", "kv_role", "failure_policy", "buffer_device", "attention_backend", "block_size", "layout", "tensor_parallel_size")
)

// FromWorkers returns the metrics that come from the workers' memory.
func FromWorkers() []*Metric {
	return []*Metric{
		ReqsToSend, ReqsToSendOverdue, ReqsToSendOldestAge, ReqsToSendRenewed, ReqsToProcess,
		Peers, Handshakes, Receiving, Sending, Lease, ConnectorInfo,
	}
}

func (out sink) state(a model.Assessment) {
	name, pool, ranks := a.Engine.Name, a.Engine.Pool, a.Engine.State.Value
	for i, rank := range ranks {
		value := func(metric *Metric, value float64) { out.value(metric, value, name, pool, rank.Rank) }
		value(ReqsToSend, float64(rank.HeldCount))
		value(ReqsToSendOverdue, float64(rank.Overdue))
		value(ReqsToSendOldestAge, a.Holdings[i].OldestAge.Seconds())
		value(ReqsToSendRenewed, float64(a.Holdings[i].Renewed))
		if d := rank.Details; d != nil {
			for metric, count := range map[*Metric]*int{ReqsToProcess: d.ToProcess, Peers: d.PeerCount, Handshakes: d.Handshakes, Receiving: d.Receiving, Sending: d.Sending} {
				if count != nil {
					value(metric, float64(*count))
				}
			}
		}
	}

	d := model.DetailsOf(ranks)
	if d.Lease > 0 {
		out.value(Lease, d.Lease.Seconds(), name, pool)
	}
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
