package metrics

import (
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// What reading each source costs. The names are those of node_exporter.
var (
	CollectorDuration = own.perEngine(Gauge, "scrape_collector_duration_seconds",
		"How long the last read of a source took, or has taken so far if it is stuck. A source that is not read has no series.", "collector")
	CollectorSuccess = own.perEngine(Gauge, "scrape_collector_success",
		"1 if that read gave a value. kvscope_source_up has the reason why not.", "collector")
)

// OfServer declares a metric that a source of a server exports itself. Each of the server's engines has its series.
func OfServer(kind Type, name, help string, labels ...string) *Metric {
	return new(Section).perEngine(kind, name, help, labels...)
}

// OfNode declares a metric that a source of the node exports itself.
func OfNode(kind Type, name, help string, labels ...string) *Metric {
	return new(Section).declare(kind, name, help, labels...)
}

// Add takes one sample of a counter or a gauge, with the values of the labels that it was declared with.
type Add func(metric *Metric, value float64, labels ...string)

// Exports turn the values in a model.Extra into samples, by the name of their source.
type Exports map[string]func(value any, add Add)

func (out sink) costs(engine, pool string, costs map[string]model.Cost) {
	for source, cost := range costs {
		out.value(CollectorDuration, cost.Duration.Seconds(), engine, pool, source)
		out.flag(CollectorSuccess, cost.Success, engine, pool, source)
	}
}

// extra exports the sources that are up. owner is an engine and its pool, or nothing for the node.
func (out sink) extra(exports Exports, extra model.Extra, owner ...string) {
	for source, export := range exports {
		if reading := extra[source]; reading.Up() {
			export(reading.Value, func(metric *Metric, value float64, labels ...string) {
				out.value(metric, value, slices.Concat(owner, labels)...)
			})
		}
	}
}

func (out sink) sources(status *model.Status, exports Exports) {
	out.costs("", "", status.Costs)
	out.extra(exports, status.Extra)
	for _, a := range status.Engines {
		out.costs(a.Engine.Name, a.Engine.Pool, a.Engine.Costs)
		out.extra(exports, a.Engine.Extra, a.Engine.Name, a.Engine.Pool)
	}
}
