package vllm

import (
	"testing"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
)

func TestTitlesGiveKindRankAndRole(t *testing.T) {
	for title, want := range map[string]engine.Process{
		"VLLM::APIServer_1":                 {Kind: engine.FrontEnd},
		"VLLM::EngineCore":                  {Kind: engine.Core},
		"LLM::EngineCore_DP12":              {Kind: engine.Core, DataParallelRank: "12"},
		"VLLM::Worker_TP3":                  {Kind: engine.Worker},
		"VLLM::Worker_DP1_PP0_TP2_DCP3_EP6": {Kind: engine.Worker, DataParallelRank: "1"},
		"ray::RayWorkerWrapper":             {Kind: engine.Worker},
		"ray::ServeReplica:app:Decode:qwen": {Role: model.RoleDecode},
		"VLLM::DPCoordinator":               {},
		"other::scheduler_DP1_TP0":          {},
	} {
		if got := titled(title); got != want {
			t.Errorf("%s: got %+v, want %+v", title, got, want)
		}
	}
}
