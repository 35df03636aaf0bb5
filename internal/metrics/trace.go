package metrics

import (
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

var traced = &Section{
	Title: "Traced in NIXL",
	About: "These count from when kvscope attached, over all of an engine's ranks, and are absent while the source `ebpf` is down. `peer` is the " +
		"other engine's id, as in `kvscope_engine_info`, or else its agent's name. A peer's series go after an hour without a transfer.",
}

// perPeer is a metric that each flow has a value of. Their series grow with the square of
// a pool, and are most of a fleet's, so what can be given for the whole engine is not one.
type perPeer struct {
	*Metric
	value func(model.Flow) float64
}

func ofFlows(name, help string, value func(model.Flow) float64) perPeer {
	return perPeer{traced.perEngine(Counter, "nixl_"+name, help, "peer", "operation"), value}
}

var flowMetrics = []perPeer{
	ofFlows("transfers_total", "Successful transfers, one per request and rank.", func(f model.Flow) float64 { return float64(f.Transfers) }),
	ofFlows("transfer_bytes_total", "Bytes of the successful transfers.", func(f model.Flow) float64 { return float64(f.Bytes) }),
	ofFlows("descriptors_total", "Their descriptors before merging, which depend only on the cache's layout and the tokens.",
		func(f model.Flow) float64 { return float64(f.Descriptors) }),
	ofFlows("merged_descriptors_total", "Their descriptors after NIXL has merged neighbours. This swings widely in good health.",
		func(f model.Flow) float64 { return float64(f.Merged) }),
	ofFlows("transfer_seconds_total", "Their time from the post until the engine noticed the end, which includes up to one engine step.",
		func(f model.Flow) float64 { return f.Time.Seconds() }),
	ofFlows("failed_transfers_total", "Transfers that were released without success.", func(f model.Flow) float64 { return float64(f.Failures) }),
}

// What the probes see of an engine as a whole.
var (
	OpenTransfers = traced.perEngine(Gauge, "nixl_open_transfers", "Transfers that have been posted and have not ended.")
	OldestOpenAge = traced.perEngine(Gauge, "nixl_oldest_open_transfer_age_seconds",
		"Age of the oldest open transfer, or 0 if there is none. The finding transfer_hung names its peer.")
	TracedDurations = traced.perEngine(Histogram, "nixl_transfer_duration_seconds", "Time of the successful transfers with all peers.")
	TracedListSizes = traced.perEngine(Histogram, "nixl_transfer_descriptors", "Descriptors of a successful transfer, before merging.")
	TransportHits   = traced.perEngine(Counter, "nixl_transport_samples_total",
		"Calls of each UCX transport in the short windows that are sampled. Only their shares mean anything; some tcp is control traffic.", "transport")
	TraceDropped = traced.perEngine(Counter, "nixl_trace_dropped_total", "What the probes could not keep or read.", "reason")
	Untraced     = traced.perEngine(Gauge, "nixl_untraced",
		"Overloads, layouts and backends of NIXL that the probes do not know; /api/v1/engines names them. Transfers through them are missing above.")
	StatusErrors     = traced.perEngine(Counter, "nixl_errors_total", "Errors that NIXL returned. Only with return probes.", "status")
	TracedHandshakes = traced.perEngine(Counter, "nixl_handshakes_total", "Loads of a peer's metadata, by result. Only with return probes.", "result")
	HandshakeSeconds = traced.perEngine(Counter, "nixl_handshake_seconds_total", "Time that those took. Only with return probes.")
)

func (out sink) trace(a model.Assessment) {
	name, pool, traces := a.Engine.Name, a.Engine.Pool, a.Engine.Trace.Value
	var all model.Flow
	for _, flow := range a.Flows {
		all.Add(flow.Flow, model.Flow{})
		for _, m := range flowMetrics {
			out.value(m.Metric, m.value(flow.Flow), name, pool, flow.Peer, string(flow.Operation))
		}
	}
	out.value(OpenTransfers, float64(all.Open), name, pool)
	out.value(OldestOpenAge, all.OldestOpen.Seconds(), name, pool)
	out.value(Untraced, float64(len(model.Untraced(traces))), name, pool)

	type series struct {
		metric *Metric
		label  string
	}
	var durations, listSizes model.Histogram
	var handshakeSeconds float64
	counts := map[series]uint64{}
	for _, trace := range slices.Concat(traces, a.Departed) {
		addHistogram(&durations, trace.Durations)
		addHistogram(&listSizes, trace.Descriptors)
		for transport, hits := range trace.Transports {
			counts[series{TransportHits, string(transport)}] += hits
		}
		for reason, n := range trace.Dropped {
			counts[series{TraceDropped, reason}] += n
		}
		for status, n := range trace.Errors {
			counts[series{StatusErrors, status}] += n
		}
		if trace.Handshakes > 0 {
			counts[series{TracedHandshakes, "ok"}] += trace.Handshakes - trace.FailedHandshakes
			counts[series{TracedHandshakes, "failed"}] += trace.FailedHandshakes
			handshakeSeconds += trace.HandshakeTime.Seconds()
		}
	}
	for s, n := range counts {
		out.value(s.metric, float64(n), name, pool, s.label)
	}
	out.ifPositive(HandshakeSeconds, handshakeSeconds, name, pool)
	out.histogram(TracedDurations, durations, name, pool)
	out.histogram(TracedListSizes, listSizes, name, pool)
}

// addHistogram relies on all processes having the same bounds.
func addHistogram(sum *model.Histogram, h model.Histogram) {
	sum.Count, sum.Sum = sum.Count+h.Count, sum.Sum+h.Sum
	for i, bucket := range h.Buckets {
		if i == len(sum.Buckets) {
			sum.Buckets = append(sum.Buckets, model.Bucket{Bound: bucket.Bound})
		}
		sum.Buckets[i].Count += bucket.Count
	}
}
