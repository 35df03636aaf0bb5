package metrics

import (
	"slices"
	"strconv"
	"sync"

	dto "github.com/prometheus/client_model/go"

	"github.com/kvscope/kvscope/internal/model"
)

var canary = &Section{
	Title: "The canary",
	About: "Only [`kvscope probe --every`](probe.md) exports these, on a port of its own.",
}

func perTarget(kind Type, name, help string, labels ...string) *Metric {
	return canary.declare(kind, "probe_"+name, help, append([]string{"check", "target"}, labels...)...)
}

// What kvscope probe --every exports. It leaves out BuildInfo, by which the rules tell that a node is watched.
var (
	ProbeSuccess = perTarget(Gauge, "success",
		"1 if the last round succeeded. check is nixl or side_channel, and target an address or self.")
	ProbeOutcome = perTarget(Gauge, "outcome", "1, labelled with how the last round ended: ok, or why not.", "outcome")
	ProbeRounds  = perTarget(Counter, "rounds_total", "Rounds that have ended.")
	ProbeFailed  = perTarget(Counter, "failures_total", "Rounds that did not succeed, by outcome.", "outcome")
	ProbeLast    = perTarget(Gauge, "last_round_timestamp_seconds", "When the last round ended. The gauges are as of then.")

	ProbeHandshake = perTarget(Gauge, "handshake_seconds",
		"Time to load the peer's metadata and read a first byte; for a side channel, to connect and exchange greetings.")
	ProbeDuration = perTarget(Gauge, "transfer_seconds",
		"Median time of the last round's transfers of this size in bytes, and this many descriptors.", "operation", "size", "descriptors")
	ProbeSpeed = perTarget(Gauge, "speed_bytes_per_second",
		"The size divided by that time.", "operation", "size", "descriptors")
	ProbeTransport = perTarget(Gauge, "transport_info",
		"1 for each transport and device that UCX chose in the last round, with the initiator's memory: host or gpu.", "transport", "memory")
)

// ProbeCollector exports the rounds that it is given. Its zero value is ready.
type ProbeCollector struct {
	mu      sync.Mutex
	targets []probed
}

type probed struct {
	last     model.ProbeResult
	rounds   float64
	failures map[model.ProbeOutcome]float64
}

// Add counts a round, and makes it the last of its target.
func (c *ProbeCollector) Add(r model.ProbeResult) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.targets, func(p probed) bool { return p.last.Check == r.Check && p.last.Target == r.Target })
	if i < 0 {
		i, c.targets = len(c.targets), append(c.targets, probed{failures: map[model.ProbeOutcome]float64{}})
	}
	c.targets[i].last = r
	c.targets[i].rounds++
	c.targets[i].failures[r.Outcome]++
}

// Last returns each target's last round.
func (c *ProbeCollector) Last() (results []model.ProbeResult) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.targets {
		results = append(results, p.last)
	}
	return results
}

// Gather implements prometheus.Gatherer.
func (c *ProbeCollector) Gather() ([]*dto.MetricFamily, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := sink{}
	for _, p := range c.targets {
		out.probed(p)
	}
	return out.Gather()
}

func (out sink) probed(p probed) {
	r := p.last
	with := func(labels ...string) []string {
		return append([]string{string(r.Check), model.CleanLabel(r.Target)}, labels...)
	}
	out.flag(ProbeSuccess, r.Outcome == model.ProbeOK, with()...)
	out.value(ProbeOutcome, 1, with(string(r.Outcome))...)
	out.value(ProbeRounds, p.rounds, with()...)
	out.value(ProbeLast, float64(r.Time.UnixMilli())/1000, with()...)
	// Each starts at zero, or increase() would miss the first failure.
	for _, f := range model.ProbeFailures {
		out.value(ProbeFailed, p.failures[f.Outcome], with(string(f.Outcome))...)
	}
	out.ifPositive(ProbeHandshake, r.HandshakeSeconds, with()...)
	named := map[string]bool{"": true}
	for _, t := range r.Transfers {
		labels := with(t.Operation, strconv.FormatInt(t.Bytes, 10), strconv.FormatInt(t.Descriptors, 10))
		out.value(ProbeDuration, t.Seconds, labels...)
		out.value(ProbeSpeed, t.BytesPerSecond, labels...)
		if !named[t.Transport] {
			named[t.Transport] = true
			out.value(ProbeTransport, 1, with(t.Transport, r.Initiator.Memory)...)
		}
	}
}
