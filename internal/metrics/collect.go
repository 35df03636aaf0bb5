package metrics

import (
	"strconv"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/version"

	"github.com/kvscope/kvscope/internal/model"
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

// vllm passes on the series that the page has, and no others.
func (out sink) vllm(engine, pool string, page model.Metrics) {
	for source, series := range tokenSources {
		if tokens, present := page.Counters[series]; present {
			out.value(PromptTokens, tokens, engine, pool, source)
		}
	}
	if buckets := page.Histograms[model.MaxTokens].Buckets; len(buckets) > 0 && buckets[0].Bound == 1 {
		out.value(OneTokenRequests, buckets[0].Count, engine, pool)
	}
	for _, c := range copies {
		if value, present := page.Counters[c.series]; present {
			out.value(c.Metric, value, engine, pool)
		} else if value, present := page.Gauges[c.series]; present {
			out.value(c.Metric, value, engine, pool)
		} else if histogram, present := page.Histograms[c.series]; present {
			out.histogram(c.Metric, histogram, engine, pool)
		}
	}
}
