package sglang

import (
	_ "embed"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/connector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython/cpythontest"
	"github.com/kvscope/kvscope/internal/testenv"
)

//go:embed testdata/scheduler.py
var standIn string

// scheduler is a stand-in, which code given to Run finds in s.
type scheduler struct {
	*cpythontest.Python
	t      testing.TB
	reader *connector.Reader
	title  string
	began  time.Time
}

func startScheduler(t testing.TB, python, arguments string) *scheduler {
	t.Helper()
	s := &scheduler{cpythontest.Start(t, python), t, connector.NewReader("/proc"), schedulerTitle, time.Now()}
	t.Cleanup(s.reader.Close)
	s.Run("%s\ns = Scheduler(%s)", standIn, arguments)
	return s
}

func onEveryPython(t *testing.T, arguments string, test func(*testing.T, *scheduler)) {
	for _, version := range testenv.PythonVersions {
		t.Run(version, func(t *testing.T) { test(t, startScheduler(t, testenv.Python(t, version), arguments)) })
	}
}

func (s *scheduler) try() ([]model.RankState, *model.Failure) {
	return s.reader.Read(s.t.Context(), Adapter, []model.Worker{{PID: s.PID, Title: s.title}})
}

func (s *scheduler) read() model.RankState {
	s.t.Helper()
	ranks, failure := s.try()
	if failure != nil {
		s.t.Fatal(failure)
	}
	return ranks[0]
}

// expect allows an age to have grown by the time that the test has taken.
func (s *scheduler) expect(want model.Queues) {
	s.t.Helper()
	got := s.read().Queues
	slack := time.Since(s.began)
	if diff := cmp.Diff(&want, got, cmp.Comparer(func(a, b time.Duration) bool { return (a - b).Abs() <= slack })); diff != "" {
		s.t.Error(diff)
	}
}

func waiting(peer string, roomsAndAges ...int) (queue model.Queue) {
	for i := 0; i < len(roomsAndAges); i += 2 {
		queue.Oldest = append(queue.Oldest, model.WaitingRequest{ID: strconv.Itoa(roomsAndAges[i]), Age: time.Duration(roomsAndAges[i+1]) * time.Second, Peer: peer})
	}
	queue.Length = len(queue.Oldest)
	return queue
}

func TestReadsPrefillsQueuesAndBans(t *testing.T) {
	onEveryPython(t, `"prefill"`, func(_ *testing.T, s *scheduler) {
		s.Run(`s.disagg_prefill_bootstrap_queue.queue += [Request(1, prefill_bootstrap_queue_entry_time=10), Request(2**63-1, prefill_bootstrap_queue_entry_time=20)]`)
		s.Run(`s.disagg_prefill_inflight_queue += [Request(0, "2.2.2.2", prefill_transfer_queue_entry_time=1), Request(3, prefill_transfer_queue_entry_time=5)]`)
		s.Run(`s.waiting_queue.append(Request(4, wait_queue_entry_time=15))`)
		s.Run(`s.manager.failed_sessions.update(["10.0.0.3:1", "10.0.0.2:1", "lifted"]); s.manager.failed_sessions.remove("lifted")`)
		s.expect(model.Queues{
			Role: model.RolePrefill, Address: "10.0.0.9:15001", Banned: []string{"10.0.0.2:1", "10.0.0.3:1"}, BannedCount: new(2), Listening: new(true),
			ByStage: map[model.Stage]model.Queue{
				model.AwaitingPeer: waiting("", 1<<63-1, 20, 1, 10), model.AwaitingCompute: waiting("", 4, 15), model.AwaitingTransfer: waiting("", 3, 5),
			},
		})
	})
}

func TestTellsDecodesWaitForMemoryFromItsWaitForAPeer(t *testing.T) {
	onEveryPython(t, `"decode", "decode_thread"`, func(_ *testing.T, s *scheduler) {
		s.Run(`s.disagg_decode_prealloc_queue.queue += [
			DecodeRequest(Request(1, decode_prealloc_queue_entry_time=25, bootstrap_done_time=15), True),
			DecodeRequest(Request(2, "[fd00::1]", decode_prealloc_queue_entry_time=10))]`)
		s.Run(`s.disagg_decode_transfer_queue.queue.append(DecodeRequest(Request(3, decode_transfer_queue_entry_time=20), True))`)
		s.expect(model.Queues{
			Role: model.RoleDecode, Address: "10.0.0.9:15001", Listening: new(true),
			ByStage: map[model.Stage]model.Queue{
				model.AwaitingPeer: waiting("[fd00::1]:8998", 2, 10), model.AwaitingMemory: waiting("10.0.0.1:8998", 1, 15),
				model.AwaitingTransfer: waiting("10.0.0.1:8998", 3, 20), model.AwaitingCompute: {},
			},
		})
	})
}

func TestALongQueueIsCountedWholeEvenWithoutStamps(t *testing.T) {
	s := startScheduler(t, testenv.AnyPython(t), `"prefill", old=True`)
	s.Run(`s.disagg_prefill_bootstrap_queue.queue = [Request(i, prefill_bootstrap_queue_entry_time=1) for i in range(500)]`)
	s.Run(`s.disagg_prefill_inflight_queue = [Request(i) for i in range(3)]`)
	stages := s.read().Queues.ByStage
	if q := stages[model.AwaitingPeer]; q.Length != 500 || len(q.Oldest) != model.MaxWaiting || q.Oldest[0].ID != "0" {
		t.Errorf("the long queue is %+v", q)
	}
	if q := stages[model.AwaitingTransfer]; q.Length != 3 || q.Oldest != nil {
		t.Errorf("the queue without stamps is %+v", q)
	}
}

func TestAQueueThatIsReplacedAtEveryTurnIsNeverMisread(t *testing.T) {
	onEveryPython(t, `"prefill"`, func(t *testing.T, s *scheduler) {
		s.Run(`s.disagg_prefill_bootstrap_queue.queue = [Request(i, prefill_bootstrap_queue_entry_time=9 - i) for i in range(5)]; start(s.spin)`)
		for read := 0; read < 50; {
			ranks, failure := s.try()
			if failure != nil && failure.Reason == model.ReasonUnstable {
				continue
			} else if failure != nil {
				t.Fatal(failure)
			}
			if q := ranks[0].Queues.ByStage[model.AwaitingPeer]; q.Length != 5 || len(q.Oldest) != 5 || q.Oldest[4].ID != "4" {
				t.Fatalf("the queue is %+v", q)
			}
			read++
		}
	})
}

func TestAListenerIsDeadOnlyWhereThereMustBeOne(t *testing.T) {
	for name, test := range map[string]struct {
		arguments    string
		seen, killed bool
		want         *bool
	}{
		"died before the first look": {`"prefill"`, false, true, new(false)},
		"died on decode":             {`"decode", "decode_thread"`, true, true, new(false)},
		"a decode that needs none":   {`"decode", None`, false, false, nil},
		"under a new name":           {`"prefill", "serve_peers"`, false, false, nil},
	} {
		s := startScheduler(t, testenv.AnyPython(t), test.arguments)
		if test.seen {
			s.read()
		}
		if test.killed {
			s.Run("s.manager.kill_listener()")
		}
		if diff := cmp.Diff(test.want, s.read().Queues.Listening); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestARankHasItsPlaceAndSettings(t *testing.T) {
	s := startScheduler(t, testenv.AnyPython(t), `"prefill"`)
	s.title = "sglang::scheduler_DP3_PP1_ATTN_CP0_MOE_DP5_TP7_EP7"
	got := s.read()
	if got.Queues.Shard != 3 {
		t.Errorf("its shard is %d", got.Queues.Shard)
	}
	got.Queues = nil
	want := model.RankState{
		Rank:    "dp3-pp1-tp7",
		Details: &model.ConnectorDetails{PID: s.PID, Kind: model.ConnectorWritten, TensorParallel: 2, BlockSize: 64, CacheDType: "fp8_e4m3"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestASchedulerThatLoadsOrServesAloneHasNoQueues(t *testing.T) {
	for _, change := range []string{"s.is_initializing = True", "s.disagg_prefill_bootstrap_queue = None"} {
		s := startScheduler(t, testenv.AnyPython(t), `"prefill"`)
		s.Run("%s", change)
		if ranks, failure := s.try(); failure == nil || failure.Reason != model.ReasonNoConnector {
			t.Errorf("%s: got %v, %v", change, ranks, failure)
		}
	}
}

func BenchmarkReadingAScheduler(b *testing.B) {
	for _, length := range []int{0, 500} {
		b.Run(strconv.Itoa(length), func(b *testing.B) {
			s := startScheduler(b, testenv.AnyPython(b), `"decode", "decode_thread"`)
			s.Run(`s.disagg_decode_transfer_queue.queue = [DecodeRequest(Request(i, decode_transfer_queue_entry_time=1)) for i in range(%d)]`, length)
			for b.Loop() {
				s.read()
			}
		})
	}
}
