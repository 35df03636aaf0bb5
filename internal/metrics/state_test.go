package metrics

import (
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

func fullQueues() *model.Queues {
	queues := &model.Queues{ByStage: map[model.Stage]model.Queue{}, BannedCount: new(2), Listening: new(false)}
	for _, stage := range model.Stages {
		queues.ByStage[stage] = model.Queue{Length: 7, Oldest: []model.WaitingRequest{{Age: 9 * time.Second}}}
	}
	return queues
}

func TestQueuesExportOnlyWhatIsKnown(t *testing.T) {
	all := status()
	queues := fullQueues()
	queues.ByStage[model.AwaitingMemory], queues.BannedCount = model.Queue{Length: 3}, nil
	all.Engines[1].Engine.State.Value[1].Queues = queues
	page := scrape(t, all)
	for series, want := range map[string]bool{
		`kvscope_queued_requests{engine="old",pool="p",rank="1",stage="memory"} 3`:            true,
		`kvscope_queue_oldest_age_seconds{engine="old",pool="p",rank="1",stage="transfer"} 9`: true,
		`kvscope_peer_listener_up{engine="old",pool="p",rank="1"} 0`:                          true,
		`kvscope_queue_oldest_age_seconds{engine="old",pool="p",rank="1",stage="memory"}`:     false,
		`kvscope_reqs_to_send{engine="old",pool="p",rank="1"}`:                                false,
		`kvscope_banned_peers`: false,
	} {
		if strings.Contains(page, series) != want {
			t.Errorf("%s: exported is %t", series, !want)
		}
	}
}
