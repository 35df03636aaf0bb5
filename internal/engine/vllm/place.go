package vllm

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/kvscope/kvscope/internal/proc/cpython"
)

// parallelAttributes are read of https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/config/parallel.py
var parallelAttributes = []string{
	"rank", "pipeline_parallel_size", "prefill_context_parallel_size",
	"data_parallel_size", "data_parallel_rank", "data_parallel_index",
}

var (
	engineIDDP  = regexp.MustCompile(`_dp(\d{1,6})$`)
	errRankless = errors.New("its worker has no tp_rank")
)

// unused is the rank along a kind of parallelism that is not in use.
const unused = -1

// place is a worker's rank along each kind of parallelism.
type place struct {
	data, pipeline, context, tensor int
}

// locate finds a worker's place. Ray replaces titles, so the worker's own config overrules its title.
func locate(worker, parallel attributes, title string) (place, error) {
	at := place{unused, unused, unused, unused}
	named := map[string]*int{"DP": &at.data, "PP": &at.pipeline, "PCP": &at.context, "TP": &at.tensor}
	if suffix := engineIDDP.FindStringSubmatch(worker["engine_id"].Text()); suffix != nil {
		at.data, _ = strconv.Atoi(suffix[1])
	}
	for kind, rank := range ranksIn(title) {
		*named[kind] = rank
	}

	// The ranks of a dense model each run with a size of 1 and keep only their
	// index, so there the config cannot tell rank 0 from no data parallelism:
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/engine/core.py#L1305
	index := cmp.Or(parallel["data_parallel_index"], parallel["data_parallel_rank"])
	if index.Kind == cpython.Int && (count(index) > 0 || count(parallel["data_parallel_size"]) > 1) {
		at.data = count(index)
	}
	// vLLM numbers its workers by pipeline stage, then context, then tensor:
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/parallel_state.py#L1817
	if tensors := count(worker["world_size"]); tensors > 0 && parallel["rank"].Kind == cpython.Int {
		group, contexts := count(parallel["rank"])/tensors, max(count(parallel["prefill_context_parallel_size"]), 1)
		if contexts > 1 {
			at.context = group % contexts
		}
		if stages := count(parallel["pipeline_parallel_size"]); stages > 1 {
			at.pipeline = group / contexts % stages
		}
	}
	if worker["tp_rank"].Kind == cpython.Int {
		at.tensor = count(worker["tp_rank"])
	}
	if at.tensor == unused {
		return at, errRankless
	}
	return at, nil
}

func (p place) names() (dataParallelRank, rank string) {
	if p.data != unused {
		dataParallelRank = strconv.Itoa(p.data)
	}
	if p.pipeline != unused {
		rank += fmt.Sprintf("pp%d-", p.pipeline)
	}
	if p.context != unused {
		rank += fmt.Sprintf("pcp%d-", p.context)
	}
	if rank != "" {
		rank += "tp"
	}
	return dataParallelRank, rank + strconv.Itoa(p.tensor)
}
