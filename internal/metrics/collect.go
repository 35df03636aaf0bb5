package metrics

import (
	"strconv"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/version"

	"github.com/kvscope/kvscope/internal/model"
)

var own = &Section{Title: "What kvscope makes of the node"}

// What kvscope makes of the node.
var (
	Finding = own.perEngine(Gauge, "finding",
		"1 while a finding is active. A muted finding has the severity info.", "kind", "cause", "severity")
	EngineInfo = own.perEngine(Gauge, "engine_info",
		"1 for each engine. The role is declared, or else seen from behaviour; the last three labels are empty when not known.",
		"role", "model", "version", "engine_id", "compat_hash")
	ServerInfo = own.perEngine(Gauge, "server_info",
		"1 for each engine. Its alerts give the steps for this server (vllm or sglang) and transport (mooncake, other, or else nixl).", "server", "transport")
	SourceUp = own.perEngine(Gauge, "source_up",
		"1 if the last attempt to read a source succeeded; if not, reason says why. The node's own sources have no engine.", "source", "reason")
	DetectorCovered = own.perEngine(Gauge, "detector_covered",
		"0 where a detector cannot tell whether the engine is healthy; /api/v1/engines says what it lacks.", "detector")
	KVReceiving = own.perEngine(Gauge, "kv_receiving",
		"For engines that are owed KV: 1 once enough has been seen to arrive since the last fault, restart or start of kvscope.")
	KVEverReceived = own.perEngine(Gauge, "kv_ever_received",
		"For engines that are owed KV: 1 if any has ever arrived, so that the size of a hand-over is known.")
	LastRound = own.declare(Gauge, "last_round_timestamp_seconds",
		"When the engines were last read and judged. All other values are as of then.")
	ConfigLoaded = own.declare(Gauge, "config_last_reload_successful",
		"0 while the config file is unreadable or invalid, and its last good version is in force.")
	ConfigFitted = own.declare(Gauge, "config_match_fitted",
		"For each entry of the config file's engines, counted from 1: 1 if its match has fitted an engine on this node since the file was loaded.", "entry")
	BuildInfo = own.declare(Gauge, "build_info",
		"1, labelled with how kvscope was built.", "version", "revision", "goversion")
)

// Collector exports the latest status. A scrape never waits for an engine.
type Collector struct {
	// Status returns nil until there is one.
	Status       func() *model.Status
	ConfigLoaded func() bool
	// Now is the clock of the statuses. Ages are as of the scrape, so that Prometheus can put them on its own clock.
	Now     func() time.Time
	Exports Exports
}

// Gather implements prometheus.Gatherer.
func (c Collector) Gather() ([]*dto.MetricFamily, error) {
	out := sink{}
	out.value(BuildInfo, 1, version.Version, version.GetRevision(), version.GoVersion)
	out.flag(ConfigLoaded, c.ConfigLoaded())
	if status := c.Status(); status != nil {
		out.status(status, c.Now())
		out.sources(status, c.Exports)
	}
	return out.Gather()
}

func (out sink) status(status *model.Status, now time.Time) {
	out.value(LastRound, float64(status.Time.UnixMilli())/1000)
	for source, failure := range status.Sources {
		out.source("", "", source, failure)
	}
	for i, fitted := range status.ConfigFitted {
		out.flag(ConfigFitted, fitted, strconv.Itoa(i+1))
	}
	out.gpus(status.GPUs.Value)
	out.rdma(portsOf(status))
	for _, f := range status.Findings {
		out.value(Finding, 1, f.Engine, f.Pool, string(f.Kind), string(f.Cause), string(f.Severity))
	}
	for _, assessment := range status.Engines {
		out.assessment(assessment)
		out.ledger(assessment, now)
		if engine := assessment.Engine; engine.Metrics.Up() {
			out.vllm(engine.Name, engine.Pool, engine.Metrics.Value)
		}
	}
}

// portsOf returns the node's RDMA ports, and those inside its engines' pods.
func portsOf(status *model.Status) (ports []model.RDMAPort) {
	if status.Ports.Up() {
		ports = append(ports, status.Ports.Value...)
	}
	for _, a := range status.Engines {
		if a.Engine.Network.Up() {
			ports = append(ports, a.Engine.Network.Value.Ports...)
		}
	}
	return ports
}

func (out sink) assessment(a model.Assessment) {
	name, pool := a.Engine.Name, a.Engine.Pool
	details, logged := model.DetailsOf(a.Engine.State.Value), a.Log.Facts
	if details.EngineID == "" && len(logged.EngineIDs) == 1 {
		details.EngineID, details.CompatHash = logged.EngineIDs[0], logged.CompatHash
	}
	out.value(EngineInfo, 1, name, pool, string(a.Role), a.Engine.Model, a.Engine.Version, details.EngineID, details.CompatHash)
	out.value(ServerInfo, 1, name, pool, a.Circumstances.Server(), a.Circumstances.Transport())
	for source, failure := range a.Engine.Sources() {
		out.source(name, pool, source, failure)
	}
	if a.Engine.Log.Up() || len(a.Log.Failures) > 0 {
		out.logs(name, pool, a.Log)
	}
	if a.Engine.State.Up() {
		out.state(a)
	}
	if a.Engine.Trace.Up() {
		out.trace(a)
	}
	out.placement(a.Engine)
	out.setup(a)
	out.route(a)
	for _, verdict := range a.Verdicts {
		out.flag(DetectorCovered, verdict.Judgement != model.Blind, name, pool, string(verdict.Kind))
	}
	if a.Intake.Owed {
		out.flag(KVReceiving, a.Intake.Confirmed, name, pool)
		out.flag(KVEverReceived, a.Intake.Ever, name, pool)
	}
}

func (out sink) source(engine, pool, source string, failure *model.Failure) {
	var reason model.Reason
	if failure != nil {
		reason = failure.Reason
	}
	out.flag(SourceUp, failure == nil, engine, pool, source, string(reason))
}
