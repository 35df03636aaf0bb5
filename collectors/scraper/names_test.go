package scraper

import (
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
)

func TestAnotherProgramOrSeriesTakesOneEntry(t *testing.T) {
	const preemptions = `num_preemptions{cause="memory"}`
	before := names
	t.Cleanup(func() { names = before })
	names = newVocabulary(
		append(slices.Clone(model.SeriesTable), model.SeriesRow{Series: preemptions, Shape: model.CounterShape}),
		append(slices.Clone(engine.All), &engine.Dialect{Prefixes: []string{"other:"}, Spellings: map[model.Series]string{model.RunningRequests: "running"}}))

	page, err := Parse(strings.NewReader(`other:running 3
other:prompt_tokens_total 40
other:num_preemptions_total{cause="memory"} 5
other:num_preemptions_total{cause="priority"} 6
`))
	if err != nil {
		t.Fatal(err)
	}
	got := []float64{page[0].Gauges[model.RunningRequests], page[0].Counters[model.PromptTokens], page[0].Counters[preemptions]}
	if want := []float64{3, 40, 5}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
