package connector

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

var parallelAttributes = []string{
	"rank", "pipeline_parallel_size", "prefill_context_parallel_size",
	"data_parallel_size", "data_parallel_rank", "data_parallel_index",
}

var (
	titleRank   = regexp.MustCompile(`_(DP|PP|PCP|TP)(\d{1,6})`)
	engineIDDP  = regexp.MustCompile(`_dp(\d{1,6})$`)
	errRankless = errors.New("its NIXL worker has no tp_rank")
)

// unused is the rank along a kind of parallelism that is not in use.
const unused = -1

// place is a worker's rank along each kind of parallelism.
type place struct {
	data, pipeline, context, tensor int
}

// rank is one process's reading.
type rank struct {
	place
	state   model.RankState
	started uint64
	pid     int
}

func titledLikeRank(title string) bool {
	return strings.Contains(title, "Worker") || strings.Contains(title, "EngineCore")
}

// locate trusts the worker's own config before its title, which Ray replaces.
func locate(worker, parallel attributes, title string) (place, error) {
	at := place{unused, unused, unused, unused}
	named := map[string]*int{"DP": &at.data, "PP": &at.pipeline, "PCP": &at.context, "TP": &at.tensor}
	if suffix := engineIDDP.FindStringSubmatch(worker["engine_id"].Text()); suffix != nil {
		at.data, _ = strconv.Atoi(suffix[1])
	}
	for _, part := range titleRank.FindAllStringSubmatch(title, -1) {
		*named[part[1]], _ = strconv.Atoi(part[2])
	}

	// The ranks of a dense model each run with a size of 1 and keep only their
	// index, so there the config cannot tell rank 0 from no data parallelism.
	index := cmp.Or(parallel["data_parallel_index"], parallel["data_parallel_rank"])
	if index.Kind == cpython.Int && (count(index) > 0 || count(parallel["data_parallel_size"]) > 1) {
		at.data = count(index)
	}
	// vLLM numbers its workers by pipeline stage, then context, then tensor.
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

// arrange sorts ranks, and keeps only the oldest process of each: a forked child
// has a copy of the connector, in which nothing is ever released.
func arrange(ranks []rank) []model.RankState {
	identity := func(a, b rank) int {
		return cmp.Or(
			cmp.Compare(a.data, b.data), cmp.Compare(a.pipeline, b.pipeline), cmp.Compare(a.context, b.context),
			cmp.Compare(a.tensor, b.tensor), cmp.Compare(a.state.Details.EngineID, b.state.Details.EngineID))
	}
	slices.SortFunc(ranks, func(a, b rank) int {
		return cmp.Or(identity(a, b), cmp.Compare(a.started, b.started), cmp.Compare(a.pid, b.pid))
	})
	var states []model.RankState
	for _, r := range slices.CompactFunc(ranks, func(a, b rank) bool { return identity(a, b) == 0 }) {
		r.state.DataParallelRank, r.state.Rank = r.names()
		states = append(states, r.state)
	}
	return states
}
