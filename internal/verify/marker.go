package verify

import "github.com/kvscope/kvscope/internal/model"

// No metric has a request id, so verify marks a request by its max_tokens. vLLM counts those in buckets that end at
// 1, 2, 5, 10 and so on. Each of markerValues has a bucket to itself, and one that clients seldom use:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/metrics/loggers.py#L784
var markerValues = []int{4, 9, 17, 2, 33}

// markers hands out max_tokens values, and knows which ones other traffic uses too.
type markers struct {
	start scrape
	turn  int
	sent  map[markerUse]float64
}

// markerUse keeps the sides apart, as each counts only the requests sent to it.
type markerUse struct {
	flag  string
	value int
}

// next returns a marker for a request to one of the servers, and counts it as sent.
func (m *markers) next(now scrape, side []*server) int {
	value := 0
	for range markerValues {
		value = markerValues[m.turn%len(markerValues)]
		m.turn++
		if m.ours(value, now, side) {
			break
		}
	}
	m.sent[markerUse{side[0].flag, value}]++
	return value
}

// withdraw uncounts a request that no engine will count. Otherwise another client's request could pass for it.
func (m *markers) withdraw(value int, side []*server) { m.sent[markerUse{side[0].flag, value}]-- }

// ours reports whether nobody else has used the marker since the run began.
func (m *markers) ours(value int, now scrape, side []*server) bool {
	seen, known := window{m.start, now}.inBucket(model.MaxTokens, float64(value), enginesOf(side)...)
	return known && seen <= m.sent[markerUse{side[0].flag, value}]
}
