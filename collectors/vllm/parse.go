package vllm

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	prommodel "github.com/prometheus/common/model"

	"github.com/kvscope/kvscope/internal/model"
)

// maxEngines bounds the series that one page can add to kvscope's own.
const maxEngines = 512

// Parse reads a metrics page. What is wrong with the page comes back as a
// *model.Failure, and an error from body as it is.
func Parse(body io.Reader) (model.Page, error) {
	kept, err := filter(body)
	if err != nil {
		return nil, err
	}
	text := kept.lines.Bytes()
	parser := expfmt.NewTextParser(prommodel.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return nil, malformed(text, err)
	}

	startTimes := families[startTimeFamily].GetMetric()
	delete(families, startTimeFamily)
	engines := groupByEngine(families)
	if len(engines) == 0 {
		return nil, model.Failf(model.ReasonNotVLLM,
			"the reply has none of vLLM's series: this is not its metrics page, or it runs with --disable-log-stats")
	}
	if len(engines) > maxEngines {
		return nil, model.Failf(model.ReasonTooLarge, "the page has %d engines; the limit is %d", len(engines), maxEngines)
	}

	page := make(model.Page, 0, len(engines))
	for _, key := range slices.SortedFunc(maps.Keys(engines), compareKeys) {
		metrics, err := engines[key].metrics(key, kept.ray)
		if err != nil {
			return nil, err
		}
		metrics.Cache = metrics.Cache || kept.lmcache
		// Under Ray the process that serves the page is not the engine's.
		if len(startTimes) == 1 && !kept.ray && usable(value(startTimes[0])) {
			metrics.Gauges[model.StartTime] = value(startTimes[0])
		}
		page = append(page, metrics)
	}
	return page, nil
}

// malformed quotes the line, since its number counts only the lines that were kept.
func malformed(text []byte, err error) *model.Failure {
	if parseErr, ok := errors.AsType[expfmt.ParseError](err); ok {
		if lines := bytes.Split(text, []byte("\n")); parseErr.Line >= 1 && parseErr.Line <= len(lines) {
			return model.Failf(model.ReasonMalformed, "not Prometheus text: %.120s, in %.200q", parseErr.Msg, lines[parseErr.Line-1])
		}
	}
	return model.Failf(model.ReasonMalformed, "not Prometheus text: %v", err)
}

type engineKey struct{ replica, rank string }

func compareKeys(a, b engineKey) int {
	return cmp.Or(strings.Compare(a.replica, b.replica), cmp.Compare(len(a.rank), len(b.rank)), strings.Compare(a.rank, b.rank))
}

func groupByEngine(families map[string]*dto.MetricFamily) map[engineKey]samples {
	engines := map[engineKey]samples{}
	for name, family := range families {
		for _, sample := range family.GetMetric() {
			key := engineKey{
				replica: model.CleanLabel(cmp.Or(label(sample, "ReplicaId"), label(sample, "WorkerId"))),
				rank:    model.CleanLabel(cmp.Or(label(sample, "engine"), "0")),
			}
			if engines[key] == nil {
				engines[key] = samples{}
			}
			engines[key][name] = append(engines[key][name], sample)
		}
	}
	return engines
}
