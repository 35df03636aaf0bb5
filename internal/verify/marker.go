package verify

import "github.com/kvscope/kvscope/internal/model"

// markerValues each have a bucket of request_params_max_tokens to themselves, and
// one that clients seldom use. A count there shows where and when a request was
// counted, though no metric has a request id.
var markerValues = []int{4, 9, 17, 2, 33}

// markers hands out max_tokens values, and knows which ones other traffic uses too.
type markers struct {
	start reading
	turn  int
	sent  map[markerUse]float64
}

// markerUse keeps the sides apart, as each counts only the requests sent to it.
type markerUse struct {
	flag  string
	value int
}

// next returns a marker for a request to one of the servers, and counts it as sent.
func (m *markers) next(now reading, side []*server) int {
	value := 0
	for range markerValues {
		value = markerValues[m.turn%len(markerValues)]
		if m.turn++; m.ours(value, now, side) {
			break
		}
	}
	if m.sent == nil {
		m.sent = map[markerUse]float64{}
	}
	m.sent[markerUse{side[0].flag, value}]++
	return value
}

// withdraw is for a request that will never be counted, whose place another must not take.
func (m *markers) withdraw(value int, side []*server) { m.sent[markerUse{side[0].flag, value}]-- }

// ours reports whether nobody else has used the marker since the run began.
func (m *markers) ours(value int, now reading, side []*server) bool {
	seen, known := window{m.start, now}.alike(model.MaxTokens, float64(value), enginesOf(side)...)
	return known && seen <= m.sent[markerUse{side[0].flag, value}]
}
