package simulatetest

import (
	"bytes"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/scraper"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

func TestMetricsEqualTheParsedPage(t *testing.T) {
	for release := simulate.Current; release <= simulate.V011; release++ {
		pair := simulate.NewPair(1, time.Unix(1e9, 0), simulate.Deployment{Release: release, Ranks: 2, Blocks: 1 << 20, Offload: true}, simulate.Workload{
			Rate: 20, MinTokens: 50, MaxTokens: 100_000, DirectShare: 0.2, CancelShare: 0.1, CacheShare: 0.3, OffloadShare: 0.5,
			ParallelShare: 0.2, Samples: 4, PrefillKeepsN: true, ReadDelay: time.Second, Generation: time.Second,
		})
		pair.SetFault(simulate.TransferFails, 0.1)
		pair.Advance(time.Minute)
		for _, engine := range []*simulate.Engine{pair.Prefill, pair.Decode} {
			page, err := scraper.Parse(bytes.NewReader(engine.Page()))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(page, model.Page{Metrics(engine)}); diff != "" {
				t.Errorf("%s of release %d (-parsed +shortcut):\n%s", engine.Name, release, diff)
			}
		}
	}
}
