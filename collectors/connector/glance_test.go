package connector

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kvscope/kvscope/collectors/connector/connectortest"
	"github.com/kvscope/kvscope/internal/model"
)

func calmReader(t *testing.T, worker *connectortest.Worker) *Reader {
	reader := newReader(t)
	reader.Calm = true
	mustRead(t, reader, worker.Process())
	return reader
}

func TestAGlanceShowsEachChangeOfTrafficAtOnce(t *testing.T) {
	worker := connectortest.Start(t, options{})
	for _, change := range []string{
		"hold(['a', 'b'], 30)",
		"hold(['late'], -5)",
		"release(['a'])",
		"worker._reqs_to_process.add('orphan')",
		"worker._remote_agents['peer'][0] = 'agent'",
		"worker._reqs_to_send = {'rebound': 1.0}",
	} {
		reader := calmReader(t, worker)
		worker.Run("%s", change)
		glanced, whole := mustRead(t, reader, worker.Process()), mustRead(t, newReader(t), worker.Process())
		if diff := cmp.Diff(whole, glanced, cmpopts.IgnoreFields(model.RankState{}, "Clock")); diff != "" {
			t.Errorf("after %s (-whole +glance):\n%s", change, diff)
		}
	}

	reader := calmReader(t, worker)
	worker.Kill()
	awaitFailure(t, reader, model.ReasonNoProcess, worker.Process())
}

func TestWhatAGlanceSkipsIsReadInTimeAndAtOnceInTrouble(t *testing.T) {
	worker := connectortest.Start(t, options{Lease: time.Minute})
	worker.Run("for i in range(9): worker._remote_agents[f'peer-{i}'][0] = f'old-{i}'")
	calm, troubled := calmReader(t, worker), calmReader(t, worker)
	worker.Run("for i in range(9): worker._remote_agents[f'peer-{i}'][0] = f'new-{i}'")
	isNew := func(reader *Reader) bool {
		agents := mustRead(t, reader, worker.Process())[0].Details.Agents
		return agents["new-0"] != "" && agents["new-8"] != ""
	}
	for i := range glances + 1 {
		if isNew(calm) != (i == glances) {
			t.Errorf("the agents should be new after %d glances, and this is reading %d", glances, i+1)
		}
	}
	isNew(troubled)
	troubled.Calm = false
	if !isNew(troubled) {
		t.Error("trouble does not bring a whole reading")
	}
}
