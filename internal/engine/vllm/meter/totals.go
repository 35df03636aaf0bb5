package meter

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// totals are an engine's counters since it started, whatever its release. Their
// Failed and Expired are as vLLM counts them: once per rank.
type totals struct {
	model.Work
	transfers, movedBytes, localHitTokens, peerTokens float64
	startTime                                         float64
	// present lists the judged series that the scrape had.
	present []model.Series
}

var (
	judgedCounters   = []model.Series{model.PromptTokens, model.ComputedTokens, model.ExternalTokens, model.PromisedTokens}
	judgedHistograms = []model.Series{model.FirstTokenSeconds, model.PromptSizes, model.ComputedSizes, model.MaxTokens}
	// Any of these counts the transfers.
	nixlHistograms = []model.Series{model.TransferBytes, model.TransferSeconds, model.PostSeconds, model.TransferDescriptors}
)

// totalsOf reads a scrape. Counters that it lacks keep their value from last.
func totalsOf(m model.Metrics, last *totals) totals {
	var t totals
	read := func(series model.Series, otherwise float64) float64 {
		if value, present := m.Counters[series]; present {
			return value
		}
		return otherwise
	}
	t.PromptTokens, t.PromisedTokens = m.Counters[model.PromptTokens], m.Counters[model.PromisedTokens]
	t.localHitTokens, t.peerTokens = read(model.LocalHitTokens, last.localHitTokens), read(model.PeerTokens, last.peerTokens)
	t.Failed, t.Expired = read(model.FailedTransfers, last.Failed), read(model.ExpiredRequests, last.Expired)
	t.Errored, t.OffloadBytes = read(model.ErroredRequests, last.Errored), read(model.OffloadLoadBytes, last.OffloadBytes)
	t.Running, t.Waiting = m.Gauges[model.RunningRequests], m.Gauges[model.WaitingRequests]
	t.BlockTokens, t.startTime = m.Gauges[model.BlockTokens], m.Gauges[model.StartTime]

	t.notePresent(m)
	for _, series := range nixlHistograms {
		t.transfers = max(t.transfers, m.Histograms[series].Count)
	}
	t.movedBytes, t.PrefillSeconds = m.Histograms[model.TransferBytes].Sum, m.Histograms[model.PrefillSeconds].Sum
	t.Siblings = m.Histograms[model.Samples].Sum - m.Histograms[model.Samples].Count
	t.ComputedTokens, t.ExternalTokens = m.Counters[model.ComputedTokens], m.Counters[model.ExternalTokens]
	if !t.bySource() {
		t.ComputedTokens, t.ExternalTokens = t.PromptTokens-t.localHitTokens-t.PromisedTokens, t.PromisedTokens
	}

	prompts, computed := m.Histograms[model.PromptSizes], m.Histograms[model.ComputedSizes]
	t.Started, t.Finished = m.Histograms[model.FirstTokenSeconds].Count, prompts.Count
	t.MultiToken = t.Finished
	if maxTokens := m.Histograms[model.MaxTokens]; tellsOneToken(maxTokens) {
		t.MultiToken = maxTokens.Above(1)
	}
	t.Prompts, t.Sized = model.SizesOf(prompts), tellsOneToken(computed)
	if t.Sized {
		t.Computed = model.SizesOf(computed)
		t.FullyLoaded = t.Prompts[model.SingleToken] - t.Computed[model.SingleToken]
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
	return fell(model.FirstTokenSeconds, t.Started, last.Started) ||
		fell(model.PromptSizes, t.Finished, last.Finished) ||
		fell(model.PromptTokens, t.PromptTokens, last.PromptTokens) ||
		fell(model.TransferBytes, t.transfers, last.transfers) ||
		t.Failed < last.Failed || t.Expired < last.Expired
}

// startMovedSince reports whether the engine tells of another start.
func (t *totals) startMovedSince(last *totals) bool {
	// The client library works the start time out from the boot time, which wobbles by a second or two.
	const wobbleSeconds = 5
	return t.startTime > 0 && last.startTime > 0 && math.Abs(t.startTime-last.startTime) > wobbleSeconds
}

// startOfLife is when the counters were zero.
func (t *totals) startOfLife(now time.Time) time.Time {
	// An engine that does not tell its start is taken to be this old.
	const assumedAge = 24 * time.Hour
	start := time.Unix(int64(t.startTime), 0)
	switch {
	case t.Started == 0:
		return now
	case t.startTime > 0 && !start.After(now):
		return start
	default:
		return now.Add(-assumedAge)
	}
}

// cacheLeftovers counts the finished requests to which a cache hit left a few tokens to compute.
func cacheLeftovers(w *model.Work) float64 {
	return max(0, w.Prompts[model.TinyPrompt]-w.Computed[model.TinyPrompt]-w.FullyLoaded)
}

// startedLoaded estimates the fully loaded among the started requests, some of which still run or were cancelled.
func startedLoaded(w *model.Work) float64 {
	return w.FullyLoaded * max(1, w.Started/max(1, w.Finished))
}

func missingSeries(series model.Series) string {
	return fmt.Sprintf("the engine's page has no usable vllm:%s", series)
}
