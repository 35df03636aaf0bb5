package detect_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// logRig is a rig whose decode engine's log is followed.
type logRig struct {
	*rig
	// blame, if set, is logged for each failed transfer. Like the collector, it is a round behind the counter.
	blame   *model.LogEvent
	counted float64
	batch   model.LogBatch
}

func newLogRig(deployment simulate.Deployment, rate float64) *logRig {
	r := &logRig{rig: newRig(1, deployment, simulate.Workload{Rate: rate, MinTokens: 500, MaxTokens: 4000, Generation: time.Second}).withSettings(true)}
	r.decode.PID = 100
	return r
}

func event(kind model.Kind, cause model.Cause, count int) model.LogEvent {
	return model.LogEvent{Kind: kind, Cause: cause, Count: count, Peer: model.LogPeer{EngineID: "prefill-1", Address: "10.0.0.1:5600"}}
}

func old(e model.LogEvent) model.LogEvent {
	e.Old = true
	return e
}

var (
	hashMismatch = event(model.HandshakeFailed, catalogue.CompatHashMismatch, 1)
	timedOut     = event(model.HandshakeFailed, catalogue.SideChannelTimeout, 1)
	disconnected = event(model.TransferFailed, catalogue.PeerDisconnected, 4)
	listenerDied = event(model.HandshakeFailed, catalogue.SideChannelListenerDied, 1)
	portInUse    = event(model.Misconfigured, catalogue.SideChannelPortInUse, 1)
	noCUDA       = event(model.Misconfigured, catalogue.UCXNoCUDA, 1)
)

// logs lets one round pass, in which the events are read.
func (r *logRig) logs(events ...model.LogEvent) {
	r.batch.Events = append(r.batch.Events, events...)
	r.run(interval)
}

func (r *logRig) run(duration time.Duration) {
	for range duration / interval {
		r.Advance(interval)
		r.decode.Log = model.Reading[[]model.LogBatch]{Value: []model.LogBatch{r.batch}, Time: r.Now()}
		r.look()
		r.batch.Events = nil
		if failed := r.Decode.FailedTransfers / float64(r.Decode.Ranks); r.blame != nil && failed > r.counted {
			r.batch.Events = []model.LogEvent{*r.blame}
			r.batch.Events[0].Count, r.counted = int(failed-r.counted), failed
		}
	}
}

// restart starts the engine anew. It loads its model until hideDecode is unset.
func (r *logRig) restart() {
	r.RestartDecode()
	r.hideDecode = true
	if r.decode.PID != 0 {
		r.decode.PID++
		r.batch.Start++
		r.decode.Metrics = model.Reading[model.Metrics]{}
	}
}

func (r *logRig) says(t *testing.T, kind model.Kind, parts ...string) {
	t.Helper()
	finding := r.active(kind)
	wantIDsMarked(t, finding)
	text := strings.Join(finding.Evidence, " ") + " " + finding.Remedy
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in: %s", part, text)
		}
	}
}

func TestFailingHandshakesAreOneFinding(t *testing.T) {
	for _, blame := range []model.LogEvent{hashMismatch, timedOut} {
		for _, recompute := range []bool{false, true} {
			for share, severity := range map[float64]string{1: "critical", 0.3: "warning"} {
				t.Run(fmt.Sprint(blame.Cause, " ", recompute, " ", share), func(t *testing.T) {
					r := newLogRig(simulate.Deployment{Ranks: 2, Recompute: recompute}, 10)
					r.blame = &blame
					r.run(time.Minute)
					r.SetFault(simulate.TransferFails, share)
					r.run(10 * time.Minute)
					finding := fmt.Sprintf("decode handshake_failed/%s %s", blame.Cause, severity)
					r.want(t, finding)
					_, remedy := catalogue.Describe(blame.Kind, blame.Cause)
					r.says(t, blame.Kind, "prefill-1 at 10.0.0.1:5600", remedy)

					r.Workload.Rate = 0
					r.run(time.Hour)
					r.want(t, finding)

					r.SetFault(simulate.None, 0)
					r.Workload.Rate = 10
					r.run(time.Minute)
					r.want(t)
					r.wantRaised(t, 1)
				})
			}
		}
	}
}

func TestHandshakesThatFailedBeforeKvscopeStarted(t *testing.T) {
	r := newLogRig(simulate.Deployment{Recompute: true}, 10)
	r.SetFault(simulate.TransferFails, 1)
	r.Advance(time.Hour)
	r.blame, r.counted = &hashMismatch, r.Decode.FailedTransfers
	r.run(5 * time.Minute)
	r.want(t, "decode handshake_failed/compat_hash_mismatch critical")
	r.wantRaised(t, 1)
}

func TestLogNamesTheCauseOfFailedTransfers(t *testing.T) {
	r := newLogRig(simulate.Deployment{}, 10)
	r.blame = new(event(model.TransferFailed, catalogue.RDMACompletionError, 1))
	r.run(time.Minute)
	r.SetFault(simulate.TransferFails, 1)
	r.run(time.Minute)
	r.want(t, "decode transfer_failed/rdma_completion_error critical")
	r.SetFault(simulate.None, 0)
	r.run(2 * time.Minute)
	r.want(t)
	r.wantRaised(t, 1)
}

func TestPeersRestartRaisesNothing(t *testing.T) {
	r := newLogRig(simulate.Deployment{}, 10)
	r.run(time.Minute)
	for range 5 {
		r.logs(disconnected)
		r.logs(timedOut, timedOut)
		r.run(time.Minute)
	}

	// Nor does a scrape that fails long afterwards make it look like a crash.
	r.Workload.Rate = 0
	r.run(time.Minute)
	r.logs(disconnected)
	r.run(5 * time.Minute)
	r.hideDecode = true
	r.run(time.Minute)
	r.wantRaised(t, 0)
}

func TestOnlyPeerIsMissedUntilItIsBack(t *testing.T) {
	r := newLogRig(simulate.Deployment{}, 0)
	r.logs(timedOut)
	r.run(interval)
	r.want(t, "decode handshake_failed/side_channel_timeout warning")
	r.Workload.Rate = 10
	r.run(time.Minute)
	r.want(t)
}

func TestCrashLoopIsOneFinding(t *testing.T) {
	for _, fault := range []model.LogEvent{portInUse, hashMismatch, event(model.TransferFailed, model.Undetermined, 1)} {
		r := newLogRig(simulate.Deployment{}, 0)
		for range 5 {
			r.restart()
			r.run(time.Minute)
			if fault.Kind != model.Misconfigured { // it serves until its first request
				r.hideDecode = false
				r.run(time.Minute)
			}
			r.hideDecode = true
			r.logs(fault)
			r.run(2 * interval)
			r.want(t, fmt.Sprintf("decode %s/%s warning", fault.Kind, fault.Cause))
		}
		r.restart()
		r.hideDecode, r.Workload.Rate = false, 10
		r.run(time.Minute)
		r.want(t)
		r.wantRaised(t, 1)
	}
}

func TestConditionLastsAsLongAsItsProcess(t *testing.T) {
	for name, test := range map[string]struct {
		fault model.LogEvent
		pid   int
		// serves is unset if it does not answer between the line and its restart.
		serves bool
	}{
		"new":                      {listenerDied, 100, true},
		"old":                      {old(listenerDied), 100, true},
		"no process":               {listenerDied, 0, true},
		"no process, last words":   {listenerDied, 0, false},
		"no process, never served": {portInUse, 0, false},
		"old, never served":        {old(portInUse), 100, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newLogRig(simulate.Deployment{}, 10)
			r.decode.PID = test.pid
			if test.fault.Kind != model.Misconfigured {
				r.run(time.Minute)
			}
			r.hideDecode = !test.serves
			r.logs(test.fault)
			r.run(time.Hour)
			r.restart()
			r.run(time.Minute)
			r.want(t, fmt.Sprintf("decode %s/%s warning", test.fault.Kind, test.fault.Cause))
			r.hideDecode = false
			r.run(interval)
			r.want(t)
			r.wantRaised(t, 1)
		})
	}
}

func TestConditionOutlastsWhatIsNoCure(t *testing.T) {
	r := newLogRig(simulate.Deployment{}, 10)
	r.decode.PID = 0 // the first scan is late
	r.logs(old(noCUDA))
	for _, r.decode.PID = range []int{100, 0, 100} {
		r.run(time.Hour)
		r.want(t, "decode misconfigured/ucx_no_cuda warning")
	}
	r.restart()
	r.run(time.Minute)
	r.logs(noCUDA)
	r.hideDecode = false
	r.run(time.Minute)
	r.want(t, "decode misconfigured/ucx_no_cuda warning")
	r.wantRaised(t, 1)
}

func TestOldLinesAreNoNews(t *testing.T) {
	r := newLogRig(simulate.Deployment{}, 0)
	r.logs(old(hashMismatch), old(disconnected), old(portInUse), old(event(model.BlocksStranded, catalogue.ReadAfterExpiry, 9)))
	r.run(time.Minute)
	r.wantRaised(t, 0)
	if counted := r.status.Engines[0].Log.Failures; len(counted) > 0 {
		t.Errorf("counted %v", counted)
	}
}

func TestReadAfterExpiryPagesAndNamesTheRequests(t *testing.T) {
	r := newLogRig(simulate.Deployment{}, 10)
	r.run(time.Minute)
	for _, id := range []string{"cmpl-1", "cmpl-2"} {
		late := model.LogEvent{Kind: model.BlocksStranded, Cause: catalogue.ReadAfterExpiry, Count: 1, Requests: []string{id}}
		r.logs(event(model.BlocksStranded, catalogue.LeaseExpired, 1), late)
		r.want(t, "decode blocks_stranded/read_after_expiry critical")
	}
	r.says(t, model.BlocksStranded, "may be wrong", "cmpl-1, cmpl-2")
	r.run(20 * time.Minute)
	r.want(t)
}

func TestFailuresAreCountedByABoundedSetOfPeers(t *testing.T) {
	const peers = 500
	r := newLogRig(simulate.Deployment{}, 0)
	for i := range peers {
		from := hashMismatch
		from.Peer.EngineID = fmt.Sprint("prefill-", i)
		r.logs(from)
	}
	failures, total := r.status.Engines[0].Log.Failures, 0.0
	for _, count := range failures {
		total += count
	}
	first := model.LogFailure{Kind: model.HandshakeFailed, Cause: catalogue.CompatHashMismatch, Peer: "prefill-0"}
	if len(failures) != 65 || total != peers || failures[first] != 1 {
		t.Errorf("%d series count %v failures, %v of the first peer", len(failures), total, failures[first])
	}
	r.run(time.Hour)
	if left := r.status.Engines[0].Log.Failures; len(left) != 1 || len(failures) != 65 {
		t.Errorf("%d series are left, and the earlier status has %d", len(left), len(failures))
	}
}

func TestAPrefillThatCountsNoTransfersWeighsItsFailuresAgainstItsOffers(t *testing.T) {
	const perRound = 40
	for failed, want := range map[int][]string{
		1:        nil,
		10:       {"prefill transfer_failed/write_failed warning"},
		perRound: {"prefill transfer_failed/write_failed critical"},
	} {
		r := newRig(1, simulate.Deployment{}, simulate.Workload{Rate: perRound / interval.Seconds(), MinTokens: 500, MaxTokens: 1000}).withSettings(true)
		r.showPrefill, r.prefillAlone = true, true
		events := []model.LogEvent{event(model.TransferFailed, catalogue.WriteFailed, failed)}
		r.editPrefill = func(e *model.Engine) {
			e.Log = model.Reading[[]model.LogBatch]{Value: []model.LogBatch{{Events: events}}, Time: r.Now()}
		}
		r.run(2 * time.Minute)
		r.want(t, want...)
		events = nil
		r.run(time.Minute)
		r.want(t)
	}
}
