package vllm

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
)

// vLLM titles its processes PREFIX::APIServer_0, PREFIX::EngineCore_DP1 and PREFIX::Worker_DP1_PP0_TP2:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/utils/system_utils.py#L184
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/executor/multiproc_executor.py#L1058
var (
	coreTitle = regexp.MustCompile(`::EngineCore(_DP\d{1,6})?$`)
	titleRank = regexp.MustCompile(`_(DP|PP|PCP|TP)(\d{1,6})`)
	// A Ray Serve replica is titled after its deployment, whose name begins with the role.
	replicaTitle = regexp.MustCompile(`^ray::ServeReplica:.*\b(Prefill|Decode):`)
)

func titled(title string) (process engine.Process) {
	switch {
	case strings.Contains(title, "::APIServer"):
		process.Kind = engine.FrontEnd
	case coreTitle.MatchString(title):
		process.Kind = engine.Core
	case strings.Contains(title, "Worker"), strings.Contains(title, "EngineCore"): // Ray titles an actor after its class
		process.Kind = engine.Worker
	}
	if rank, given := ranksIn(title)["DP"]; given && process.Kind != engine.OtherProcess {
		process.DataParallelRank = strconv.Itoa(rank)
	}
	if found := replicaTitle.FindStringSubmatch(title); found != nil {
		process.Role, _ = model.ParseRole(found[1])
	}
	return process
}

// ranksIn returns the ranks that a title gives, by their kind of parallelism.
func ranksIn(title string) map[string]int {
	ranks := map[string]int{}
	for _, found := range titleRank.FindAllStringSubmatch(title, -1) {
		ranks[found[1]], _ = strconv.Atoi(found[2])
	}
	return ranks
}
