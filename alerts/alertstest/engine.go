package alertstest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	promptTokens  = 1000
	transferBytes = 100e6
	usualSpeed    = 10e9
	// followUpCached is the share of a follow-up's tokens that decode has cached.
	followUpCached = 0.9
)

// Engine is what kvscope sees of an engine at one moment. Zero values are healthy ones.
type Engine struct {
	Name, Role string
	// Node defaults to one of its own, and Pool to qwen.
	Node, Pool               string
	Hash, Version, BlockSize string
	// Transport defaults to nixl.
	Transport string
	Started   float64
	// Loading engines serve nothing, and Cold ones have never received KV.
	Loading, Cold bool
	// Gone engines have left only their findings.
	Gone bool
	// Unscraped and the two after it are troubles of the node's kvscope.
	Unscraped, Unreadable, Troubled bool
	// Uncounted engines answer, but without a series that the ledger needs.
	Uncounted bool
	// Skew is how many seconds its node's clock is ahead, and StalledAt the minute of its kvscope's last round, if rounds have stopped.
	Skew, StalledAt float64
	// InKubernetes gives its kvscope's target the label node, as the chart does.
	InKubernetes bool

	// Requests have long prompts. They and the two after them are per second.
	Requests, Expiring, LateReads float64
	// FollowUps are further requests a second on a decode. It has most of their tokens cached, so the router spares them prefill.
	FollowUps float64
	// Computed and Failing are shares of its Requests, and Cached of their tokens.
	Cached, Computed, Failing float64
	// Held is the number of hand-overs whose blocks a prefill holds.
	Held, CacheUsage float64
	// Queued is the number of requests that wait on a decode.
	Queued float64
	// Paired engines get each request at the same time as their peer. Waiting of them have yet to be handed over.
	Paired, Busy bool
	Waiting      float64
	// These multiply the usual figures of its transfers.
	Speed, Size, Descriptors float64

	// Findings are of the form kind/cause/severity.
	Findings []string
	// Mutes are of the form kind/cause.
	Mutes []string
	Flows []Flow
	// Probed is the outcome of the last round of a canary beside it, if it has one.
	Probed model.ProbeOutcome
	// ProbeTarget is what that canary probes, if not the listener of p0.
	ProbeTarget string
}

// Flow is an engine's traffic with one peer, per second.
type Flow struct {
	Peer                      string
	Transfers, Failed, Logged float64
	Speed, Size               float64
}

// page takes one scrape. A counter is given by its rate.
type page interface {
	gauge(series string, value float64)
	counter(series string, rate float64)
	// streak is a counter that returns to zero when it is broken.
	streak(series string, rate float64, broken bool)
	has(series string) bool
}

// namer gives one of an engine's series, with more labels as pairs of name and value.
type namer func(name string, labels ...string) string

func (e Engine) has(kind string) bool {
	return slices.ContainsFunc(e.Findings, func(f string) bool { return strings.HasPrefix(f, kind+"/") })
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func (e Engine) scrape(p page, now float64) {
	if e.Probed != "" {
		e.canary(p)
	}
	node := cmp.Or(e.Node, "node-"+e.Name)
	target := fmt.Sprintf(`job="kvscope",instance=%q`, node)
	if e.InKubernetes {
		target = fmt.Sprintf(`job="kvscope",instance="pod-on-%s:10942",node=%[1]q`, node)
	}
	p.gauge("up{"+target+"}", flag(!e.Unscraped))
	if e.Unscraped {
		return
	}
	p.gauge("kvscope_build_info{"+target+"}", 1)
	p.gauge("kvscope_last_round_timestamp_seconds{"+target+"}", cmp.Or(60*e.StalledAt, now)+e.Skew)
	p.gauge("kvscope_config_last_reload_successful{"+target+"}", flag(!e.Troubled))
	p.gauge("kvscope_source_up{"+target+`,source="discovery"}`, flag(!e.Troubled))

	own := fmt.Sprintf("{%s,pool=%q,engine=%q", target, cmp.Or(e.Pool, "qwen"), e.Name)
	series := func(name string, labels ...string) string {
		parts := []string{own}
		for i := 0; i < len(labels); i += 2 {
			if labels[i+1] != "" {
				parts = append(parts, labels[i]+`="`+labels[i+1]+`"`)
			}
		}
		return "kvscope_" + name + strings.Join(parts, ",") + "}"
	}
	for _, finding := range e.Findings {
		parts := strings.Split(finding, "/")
		p.gauge(series("finding", "kind", parts[0], "cause", parts[1], "severity", parts[2]), 1)
	}
	if e.Gone {
		return
	}
	if e.Role == "decode" || e.Role == "unknown" {
		p.gauge(series("kv_receiving"), flag(!e.Loading && !e.Cold && !e.has("transfer_stopped") && e.Failing < 1 && e.Computed < 1))
		p.gauge(series("kv_ever_received"), flag(!e.Loading && !e.Cold))
	}
	server, transport := "vllm", cmp.Or(e.Transport, "nixl")
	if e.Paired {
		server = "sglang"
	}
	p.gauge(series("server_info", "server", server, "transport", transport), 1)
	if e.Loading {
		p.gauge(series("engine_info", "role", e.Role), 1)
		p.gauge(series("source_up", "source", "vllm", "reason", "starting"), 0)
		return
	}
	p.gauge(series("engine_info", "role", e.Role, "engine_id", "id-"+e.Name, "compat_hash", e.Hash), 1)
	if e.Role != "aggregated" {
		p.gauge(series("compat_info", "version", cmp.Or(e.Version, "0.30.0"), "mode", "nixl_pull", "block_size", e.BlockSize), 1)
	}
	if e.Unreadable {
		p.gauge(series("source_up", "source", "vllm", "reason", "timeout"), 0)
		return
	}
	p.gauge(series("source_up", "source", "vllm"), 1)
	e.traffic(p, series)
	if e.Paired {
		p.gauge(series("legs_waiting"), e.Waiting)
		p.gauge(series("legs_busy"), flag(e.Busy))
	}
	if e.Uncounted {
		return
	}
	switch e.Role {
	case "prefill":
		e.offers(p, series)
	case "decode", "unknown":
		e.receipts(p, series)
	}
}

func (e Engine) traffic(p page, series namer) {
	computed, served := e.Computed, e.Requests*(1-e.Failing)
	if e.Role == "prefill" || e.Role == "aggregated" {
		computed = 1
	}
	p.gauge(series("engine_start_time_seconds"), e.Started)
	p.gauge(series("kv_cache_usage_ratio"), e.CacheUsage)
	p.counter(series("served_prompt_tokens_total"), (served+e.FollowUps)*promptTokens)
	p.counter(series("request_prompt_tokens_count"), e.Requests+e.FollowUps)
	if e.Role == "aggregated" {
		return
	}
	transfers, size := served*(1-computed), transferBytes*cmp.Or(e.Size, 1)
	p.counter(series("connector_transfer_size_bytes_count"), transfers)
	p.counter(series("connector_transfer_size_bytes_sum"), transfers*size)
	p.counter(series("connector_transfer_duration_seconds_sum"), transfers*size/usualSpeed/cmp.Or(e.Speed, 1))
	p.counter(series("nixl_transfer_descriptors_sum"), transfers*125*(1-e.Cached)*cmp.Or(e.Descriptors, 1))
	p.counter(series("connector_failed_transfers_total"), e.Requests*e.Failing)
	if e.LateReads > 0 || e.has("blocks_stranded/read_after_expiry") {
		p.counter(series("log_failures_total", "kind", "blocks_stranded", "cause", "read_after_expiry"), e.LateReads)
	}
	for _, f := range e.Flows {
		peer, size := "id-"+f.Peer, transferBytes*cmp.Or(f.Size, 1)
		if f.Logged > 0 {
			p.counter(series("log_failures_total", "kind", "handshake_failed", "cause", "side_channel_timeout", "peer", peer), f.Logged)
			continue
		}
		p.counter(series("nixl_transfers_total", "peer", peer, "operation", "read"), f.Transfers)
		p.counter(series("nixl_failed_transfers_total", "peer", peer, "operation", "read"), f.Failed)
		p.counter(series("nixl_transfer_bytes_total", "peer", peer, "operation", "read"), f.Transfers*size)
		p.counter(series("nixl_transfer_seconds_total", "peer", peer, "operation", "read"), f.Transfers*size/usualSpeed/cmp.Or(f.Speed, 1))
	}
}
