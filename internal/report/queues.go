package report

import "github.com/kvscope/kvscope/internal/model"

// queuesJSON is a rank's queues without the ids of their requests, which not every client may see.
type queuesJSON struct {
	Stages    map[model.Stage]stageJSON `json:"stages"`
	Address   string                    `json:"address,omitempty"`
	Banned    []string                  `json:"banned,omitempty"`
	Listening *bool                     `json:"listening,omitempty"`
}

type stageJSON struct {
	Length    int     `json:"length"`
	OldestAge float64 `json:"oldest_age_seconds,omitempty"`
}

func describeQueues(queues *model.Queues) *queuesJSON {
	if queues == nil {
		return nil
	}
	described := &queuesJSON{map[model.Stage]stageJSON{}, queues.Address, queues.Banned, queues.Listening}
	for stage, queue := range queues.ByStage {
		described.Stages[stage] = stageJSON{queue.Length, queue.OldestAge().Seconds()}
	}
	return described
}
