package sglang

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
)

// SGLang titles a scheduler, of which each GPU has one, like sglang::scheduler_DP1_PP0_ATTN_CP0_MOE_DP0_TP2_EP2:
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/managers/scheduler.py#L4977
const (
	titlePrefix    = "sglang::"
	schedulerTitle = titlePrefix + "scheduler"
)

var titleRank = regexp.MustCompile(`_(DP|PP|MOE_DP|TP)(\d{1,6})`)

// titled knows no front end: the launcher holds the HTTP socket itself.
func titled(title string) (process engine.Process) {
	if strings.HasPrefix(title, schedulerTitle) {
		process.Kind = engine.Worker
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
