package connector

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/connector/connectortest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestMooncakeHoldsOnlyWhatPrefillHasFinished(t *testing.T) {
	for _, version := range testenv.PythonVersions {
		t.Run(version, func(t *testing.T) {
			worker := connectortest.Start(t, options{Command: []string{testenv.Python(t, version)}, Shape: connectortest.Mooncake, TensorRank: 1, TensorSize: 2})
			worker.Run(`worker.reqs_need_send.update(a=SendBlockMeta("overdue", 0.5), b=SendBlockMeta("computing"), c=SendBlockMeta(""), d=SendBlockMeta("held", 1e12))`)
			got := readWithinClock(t, newReader(t), worker, worker.Process())
			want := model.RankState{
				Rank: "1", Clock: got.Clock, HeldCount: 2, Overdue: 1,
				Held: []model.HeldRequest{{ID: "overdue", Deadline: 0.5}, {ID: "held", Deadline: 1e12}},
				Details: &model.ConnectorDetails{
					PID: worker.PID, EngineID: "stand-in", Kind: model.ConnectorWritten, KVRole: "kv_producer", FailurePolicy: "fail", TensorParallel: 2, BlockSize: 16,
					Writing: new(0),
				},
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestMooncakeCountsTheHeldRequestsThatItDoesNotRead(t *testing.T) {
	worker := connectortest.Start(t, options{Shape: connectortest.Mooncake})
	worker.Run(`worker.reqs_need_send.update({str(i): SendBlockMeta(str(i), 1e12) for i in range(3000)})`)
	if got := mustRead(t, newReader(t), worker.Process())[0]; got.HeldCount != 3000 || len(got.Held) >= 3000 || got.Details.Writing != nil {
		t.Errorf("%d held, of which %d were read", got.HeldCount, len(got.Held))
	}
}

func TestMooncakeCountsTheAsksThatItsSendersHaveNotAnswered(t *testing.T) {
	for _, version := range testenv.PythonVersions {
		t.Run(version, func(t *testing.T) {
			worker := connectortest.Start(t, options{Command: []string{testenv.Python(t, version)}, Shape: connectortest.Mooncake})
			worker.Run(`import asyncio; worker.sender_worker_queue, worker.num_sender_tasks = asyncio.Queue(), 20`)
			worker.Run(`worker.reqs_need_send.update(a=SendBlockMeta("written", 1e12, 2), b=SendBlockMeta("held", 1e12))`)
			reader := newReader(t)
			for _, asks := range []int{30, 60} {
				worker.Run(`[worker.sender_worker_queue.put_nowait(i) for i in range(30)]; worker.sender_worker_queue.get_nowait()`)
				if got := mustRead(t, reader, worker.Process())[0].Details; got.Senders != 20 || got.Asks != asks || !cmp.Equal(got.Writing, new(1)) {
					t.Errorf("with %d asks: got %+v", asks, got)
				}
			}
		})
	}
}
