package web

import (
	"encoding/json"
	"net/http"

	"github.com/kvscope/kvscope/internal/model"
)

// engineJSON is one engine in /api/v1/engines. What is not known is left out.
type engineJSON struct {
	Engine           string                  `json:"engine"`
	Pool             string                  `json:"pool"`
	Role             model.Role              `json:"role"`
	Model            string                  `json:"model,omitempty"`
	Version          string                  `json:"version,omitempty"`
	Address          string                  `json:"address,omitempty"`
	PID              int                     `json:"pid,omitempty"`
	Workers          []model.Worker          `json:"workers,omitempty"`
	Connectors       []string                `json:"connectors,omitempty"`
	TensorParallel   int                     `json:"tensor_parallel_size,omitempty"`
	PipelineParallel int                     `json:"pipeline_parallel_size,omitempty"`
	DataParallel     int                     `json:"data_parallel_size,omitempty"`
	Sources          map[string]sourceJSON   `json:"sources"`
	Detectors        map[string]detectorJSON `json:"detectors"`
}

type sourceJSON struct {
	Up bool `json:"up"`
	*model.Failure
}

type detectorJSON struct {
	Covered bool   `json:"covered"`
	Missing string `json:"missing,omitempty"`
}

func writeEngines(w http.ResponseWriter, status *model.Status) error {
	reply := struct {
		Engines []engineJSON          `json:"engines"`
		Sources map[string]sourceJSON `json:"sources"`
	}{[]engineJSON{}, map[string]sourceJSON{}}
	for name, failure := range status.Sources {
		reply.Sources[name] = sourceJSON{failure == nil, failure}
	}
	for _, assessment := range status.Engines {
		reply.Engines = append(reply.Engines, describe(assessment))
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(reply)
}

func describe(a model.Assessment) engineJSON {
	e := a.Engine
	described := engineJSON{
		Engine: e.Name, Pool: e.Pool, Role: a.Role, Model: e.Model, Version: e.Version, Address: e.Address, PID: e.PID, Workers: e.Workers,
		Sources:   map[string]sourceJSON{model.SourceVLLM: {e.Metrics.Up(), e.Metrics.Failure}},
		Detectors: map[string]detectorJSON{},
	}
	if s := e.Settings; s != nil {
		described.TensorParallel, described.PipelineParallel, described.DataParallel = s.TensorParallel, s.PipelineParallel, s.DataParallel
		for _, connector := range s.Connectors {
			described.Connectors = append(described.Connectors, connector.Name)
		}
	}
	for _, verdict := range a.Verdicts {
		described.Detectors[string(verdict.Kind)] = detectorJSON{verdict.Judgement != model.Blind, verdict.Missing}
	}
	return described
}
