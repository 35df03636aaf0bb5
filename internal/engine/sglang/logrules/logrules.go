// Package logrules describes SGLang's log: the form of its lines, its wordings, and its code as tracebacks show it.
package logrules

import (
	"regexp"
	"slices"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// Set is all that is known of SGLang's log.
var Set = &rule.Set{
	Format:   format,
	Rules:    slices.Concat(tracebacks, healthy, failedRequests, failures),
	Regions:  regions,
	Packages: []string{"/sglang/srt/"},
	// Mooncake is its backend unless NIXL shows.
	Shows: model.RunsSGLang | model.UsesMooncake,
}

var format = unwrap.Format{
	// The prefix is a time and the scheduler's ranks, as in "[2026-08-01 12:00:00 DP1 TP0]". It has neither a level
	// nor a process id, so the ranks stand in for the site, and tell apart those that repeat a line.
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/utils/common.py#L2339
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/managers/scheduler.py#L4962
	Loggers: []unwrap.Logger{{
		Prefix:   regexp.MustCompile(`^\[\d{4}-(?P<clock>\d\d-\d\d \d\d:\d\d:\d\d)(?:\.\d{3})?(?P<site>(?: DP(?P<rank>\d+))?(?: [A-Z_]+\d+)*)\]`),
		Landmark: `\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{3})?(?: [A-Z_]+\d+)*\]`,
		Site:     unwrap.PythonLogger + "sglang", Level: "WARNING", MayCarry: true,
	}},
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/utils/request_logger.py#L110
	Echoes: []string{"Receive: obj=", "Finish: obj="},
}

var (
	// backends move the KV. The files beside them, prefill.py and decode.py, also hold the loops that run the model.
	backends = regexp.MustCompile(`/srt/disaggregation/(?:base|common|mooncake|nixl|mori|ascend)/|/mooncake_transfer_engine\.py$`)
	queues   = regexp.MustCompile(`/srt/disaggregation/(?:prefill|decode)\.py$`)
	sglang   = regexp.MustCompile(`^/sglang/srt/`)
)

var regions = []rule.Region{
	{File: sglang, Scope: rule.InEngine},
	{File: backends, Scope: rule.InTransfer},
	// Each scheduler has one thread that reads its peers' messages, and nothing restarts it.
	// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/mooncake/conn.py#L2022
	{File: backends, Function: rule.Functions(`bootstrap_thread|decode_thread`), Scope: rule.InListener, Kind: handshake, Cause: catalogue.SideChannelListenerDied},
	{File: queues, Function: rule.Functions(`_init_kv_manager`), Scope: rule.InConnector | rule.InStartUp},
	{File: queues, Function: rule.Functions(`pop_(?:bootstrapped|preallocated|transferred)|send_kv_chunk|process_disagg_prefill_inflight_queue`), Scope: rule.InScheduler},
	{File: sglang, Function: rule.Functions(`init_disaggregation|init_model_worker|init_tp_model_worker`), Scope: rule.InStartUp},
	{File: regexp.MustCompile(`/srt/entrypoints/(?:openai/|http_server\.py$)|/srt/managers/tokenizer_manager\.py$`), Scope: rule.InRequest},
	// The ranks agree on each transfer's state here, so this is where the others notice that one has died of anything.
	{File: sglang, Function: rule.Functions(`poll_and_all_reduce\w*`), Scope: rule.InExecutor},
}
