package detect

import (
	"fmt"
	"math"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// totals are an engine's counters since it started, whatever its version. Their
// failed and expired are as vLLM counts them: once per rank.
type totals struct {
	traffic
	transfers, movedBytes, localHitTokens, peerTokens float64
	startTime                                         float64
	// present lists the judged series that the page had.
	present []model.Series
}

var (
	judgedCounters   = []model.Series{model.PromptTokens, model.ComputedTokens, model.ExternalTokens, model.PromisedTokens}
	judgedHistograms = []model.Series{model.FirstTokenSeconds, model.PromptSizes, model.ComputedSizes, model.MaxTokens}
	// Any of these counts the transfers.
	nixlHistograms = []model.Series{model.TransferBytes, model.TransferSeconds, model.PostSeconds, model.TransferDescriptors}
)

// totalsOf reads a page. Counters that the page lacks keep their value from last.
func totalsOf(m model.Metrics, last *totals) totals {
	var t totals
	read := func(series model.Series, otherwise float64) float64 {
		if value, present := m.Counters[series]; present {
			return value
		}
		return otherwise
	}
	t.promptTokens, t.askedTokens = m.Counters[model.PromptTokens], m.Counters[model.PromisedTokens]
	t.localHitTokens, t.peerTokens = read(model.LocalHitTokens, last.localHitTokens), read(model.PeerTokens, last.peerTokens)
	t.failed, t.expired = read(model.FailedTransfers, last.failed), read(model.ExpiredRequests, last.expired)
	t.errored, t.offloadBytes = read(model.ErroredRequests, last.errored), read(model.OffloadLoadBytes, last.offloadBytes)
	t.running, t.waiting = m.Gauges[model.RunningRequests], m.Gauges[model.WaitingRequests]
	t.blockTokens, t.startTime = m.Gauges[model.BlockTokens], m.Gauges[model.StartTime]

	t.notePresent(m)
	for _, series := range nixlHistograms {
		t.transfers = max(t.transfers, m.Histograms[series].Count)
	}
	t.movedBytes, t.prefillSeconds = m.Histograms[model.TransferBytes].Sum, m.Histograms[model.PrefillSeconds].Sum
	t.siblings = m.Histograms[model.Samples].Sum - m.Histograms[model.Samples].Count
	t.computedTokens, t.externalTokens = m.Counters[model.ComputedTokens], m.Counters[model.ExternalTokens]
	if !t.bySource() {
		t.computedTokens, t.externalTokens = t.promptTokens-t.localHitTokens-t.askedTokens, t.askedTokens
	}

	prompts, computed := m.Histograms[model.PromptSizes], m.Histograms[model.ComputedSizes]
	t.started, t.finished = m.Histograms[model.FirstTokenSeconds].Count, prompts.Count
	t.generations = t.finished
	if maxTokens := m.Histograms[model.MaxTokens]; tellsOneToken(maxTokens) {
		t.generations = maxTokens.Above(1)
	}
	t.prompts, t.sized = sizesOf(prompts), tellsOneToken(computed)
	if t.sized {
		t.computed = sizesOf(computed)
		t.loaded = t.prompts.above[oneToken] - t.computed.above[oneToken]
	}
	return t
}

// tellsOneToken is false for a histogram whose custom buckets start higher.
func tellsOneToken(h model.Histogram) bool { return len(h.Buckets) > 0 && h.Buckets[0].Bound <= 1 }

func (t *totals) notePresent(m model.Metrics) {
	_, computes := m.Counters[model.ComputedTokens]
	_, receives := m.Counters[model.ExternalTokens]
	for _, series := range judgedCounters {
		// Under Ray a source shows once it is above zero.
		implied := m.Lazy && (computes || receives || series == model.PromisedTokens)
		if _, present := m.Counters[series]; present || implied {
			t.present = append(t.present, series)
		}
	}
	for _, series := range judgedHistograms {
		// Of the first tokens only the count is used; the others are nothing without buckets.
		if h, present := m.Histograms[series]; present && (len(h.Buckets) > 0 || series == model.FirstTokenSeconds) {
			t.present = append(t.present, series)
		}
	}
	if slices.ContainsFunc(nixlHistograms, func(series model.Series) bool { _, present := m.Histograms[series]; return present }) {
		t.present = append(t.present, model.TransferBytes)
	}
}

func (t *totals) has(series model.Series) bool { return slices.Contains(t.present, series) }

// bySource is false before vLLM 0.16, where the sources have to be worked out.
func (t *totals) bySource() bool { return t.has(model.ComputedTokens) && t.has(model.ExternalTokens) }

// lostSince returns a series that last had and t has not.
func (t *totals) lostSince(last *totals) (model.Series, bool) {
	for _, series := range last.present {
		if !t.has(series) {
			return series, true
		}
	}
	return "", false
}

// fellSince reports whether the counters began again.
func (t *totals) fellSince(last *totals) bool {
	fell := func(series model.Series, now, before float64) bool { return t.has(series) && now < before }
	return fell(model.FirstTokenSeconds, t.started, last.started) ||
		fell(model.PromptSizes, t.finished, last.finished) ||
		fell(model.PromptTokens, t.promptTokens, last.promptTokens) ||
		fell(model.TransferBytes, t.transfers, last.transfers) ||
		t.failed < last.failed || t.expired < last.expired
}

// startMovedSince reports whether the engine tells of another start.
func (t *totals) startMovedSince(last *totals) bool {
	// The start time is worked out from the boot time, which wobbles. It falls if the clock was set back.
	const wobbleSeconds = 5
	return t.startTime > 0 && last.startTime > 0 && math.Abs(t.startTime-last.startTime) > wobbleSeconds
}

func missingSeries(series model.Series) string {
	return fmt.Sprintf("the engine's page has no usable vllm:%s", series)
}
