package report

import (
	"io"

	"github.com/kvscope/kvscope/internal/model"
)

// engineJSON is one engine in /api/v1/engines. What is not known is left out.
type engineJSON struct {
	Engine           string             `json:"engine"`
	Pool             string             `json:"pool"`
	Role             model.Role         `json:"role"`
	Model            string             `json:"model,omitempty"`
	Version          string             `json:"version,omitempty"`
	Address          string             `json:"address,omitempty"`
	Pod              *model.Pod         `json:"pod,omitempty"`
	Job              string             `json:"slurm_job,omitempty"`
	PID              int                `json:"pid,omitempty"`
	Workers          []model.Worker     `json:"workers,omitempty"`
	Connectors       []string           `json:"connectors,omitempty"`
	TensorParallel   int                `json:"tensor_parallel_size,omitempty"`
	PipelineParallel int                `json:"pipeline_parallel_size,omitempty"`
	DataParallel     int                `json:"data_parallel_size,omitempty"`
	Compat           model.Compat       `json:"compat,omitzero"`
	SideChannel      *model.SideChannel `json:"side_channel,omitempty"`
	Ranks            []rankJSON         `json:"ranks,omitempty"`
	Flows            []model.PeerFlow   `json:"flows,omitempty"`
	Route            *model.Route       `json:"route,omitempty"`
	GPUs             []string           `json:"gpus,omitempty"`
	RDMAPorts        []string           `json:"rdma_ports,omitempty"`
	// Untraced describes what NIXL has that the probes do not know.
	Untraced  []string                `json:"untraced,omitempty"`
	Sources   map[string]sourceJSON   `json:"sources"`
	Detectors map[string]detectorJSON `json:"detectors"`
}

// rankJSON is one worker, as its memory shows it.
type rankJSON struct {
	Rank      string  `json:"rank"`
	Held      int     `json:"reqs_to_send"`
	Overdue   int     `json:"overdue"`
	Renewed   int     `json:"renewed"`
	OldestAge float64 `json:"oldest_age_seconds"`
	*model.ConnectorDetails
	Queues *queuesJSON `json:"queues,omitempty"`
}

type sourceJSON struct {
	Up bool `json:"up"`
	*model.Failure
}

type detectorJSON struct {
	Covered bool   `json:"covered"`
	Missing string `json:"missing,omitempty"`
}

type nodeJSON struct {
	Engines []engineJSON          `json:"engines"`
	Sources map[string]sourceJSON `json:"sources"`
}

// EnginesJSON writes what is known of each engine, and what is not.
func EnginesJSON(w io.Writer, status *model.Status) error { return writeJSON(w, describeNode(status)) }

// StatusJSON writes the findings, the engines and the doubts of [Coverage] as one object.
func StatusJSON(w io.Writer, status *model.Status, doubts ...string) error {
	return writeJSON(w, struct {
		findingsJSON
		nodeJSON
		Doubts []string `json:"doubts"`
	}{describeFindings(status.Findings), describeNode(status), append([]string{}, doubts...)})
}

func describeNode(status *model.Status) nodeJSON {
	node := nodeJSON{[]engineJSON{}, describeSources(status.Sources)}
	for _, assessment := range status.Engines {
		node.Engines = append(node.Engines, describe(assessment))
	}
	return node
}

func describe(a model.Assessment) engineJSON {
	e := a.Engine
	described := engineJSON{
		Engine: e.Name, Pool: e.Pool, Role: a.Role, Model: e.Model, Version: e.Version, Address: e.Address, PID: e.PID, Workers: e.Workers,
		Pod: e.Pod, Job: e.Job, Compat: a.Compat, SideChannel: a.SideChannel, Route: a.Route, Flows: a.Flows, Untraced: model.Untraced(e.Trace.Value),
		Sources:   describeSources(e.Sources()),
		Detectors: map[string]detectorJSON{},
	}
	for _, gpu := range e.Links.GPUs {
		described.GPUs = append(described.GPUs, gpu.UUID)
	}
	for _, port := range e.Links.TiedPorts() {
		described.RDMAPorts = append(described.RDMAPorts, port.Name())
	}
	if s := e.Settings; s != nil {
		described.TensorParallel, described.PipelineParallel, described.DataParallel = s.TensorParallel, s.PipelineParallel, s.DataParallel
		for _, connector := range s.Connectors {
			described.Connectors = append(described.Connectors, connector.Name)
		}
	}
	for i, holding := range a.Holdings {
		rank := e.State.Value[i]
		described.Ranks = append(described.Ranks, rankJSON{rank.Rank, rank.HeldCount, rank.Overdue, holding.Renewed, holding.OldestAge.Seconds(), rank.Details, describeQueues(rank.Queues)})
	}
	for _, verdict := range a.Verdicts {
		described.Detectors[string(verdict.Kind)] = detectorJSON{verdict.Judgement != model.Blind, verdict.Missing}
	}
	return described
}

func describeSources(sources map[string]*model.Failure) map[string]sourceJSON {
	described := map[string]sourceJSON{}
	for name, failure := range sources {
		described[name] = sourceJSON{failure == nil, failure}
	}
	return described
}

// Held returns how many requests an engine holds for decode, and how many of them are overdue.
// Every rank holds the same requests, so the counts are those of the rank that has most.
func Held(e model.Engine) (held, overdue int, known bool) {
	for _, rank := range e.State.Value {
		held, overdue = max(held, rank.HeldCount), max(overdue, rank.Overdue)
		if rank.Queues != nil && rank.Queues.Role == model.RolePrefill {
			held = max(held, rank.Queues.ByStage[model.AwaitingTransfer].Length)
		}
	}
	return held, overdue, e.State.Up() && len(e.State.Value) > 0
}
