package detect_test

import (
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

const (
	notForwarded = "decode transfer_stopped/params_not_forwarded critical"
	followsOn    = "prefill blocks_stranded/never_claimed info"
)

// dropping returns a rig that has seen both engines through two minutes of dropped parameters.
func dropping(tokens int) *rig {
	r := newRig(1, simulate.Deployment{Inspectable: true}, simulate.Workload{Rate: 2, MinTokens: tokens, MaxTokens: tokens + 100}).withSettings(true)
	r.showPrefill = true
	r.run(2 * time.Minute)
	r.SetFault(simulate.ParamsNotForwarded, 1)
	r.run(2 * time.Minute)
	return r
}

func TestBlocksThatADecodeStrandsAreNoSecondWarning(t *testing.T) {
	r := dropping(500)
	r.want(t, notForwarded, followsOn)
	wantEvidence(t, &r.status.Findings[1], "This follows from transfer_stopped on decode")

	r.SetFault(simulate.None, 0)
	for range 120 {
		r.run(interval)
		for _, f := range r.status.Findings {
			if f.Engine == "prefill" && f.Severity != model.Info {
				t.Fatalf("the last stranded blocks of a mended fault are a %s", f.Severity)
			}
		}
	}
	r.want(t)
	r.wantRaised(t, 2)
}

func TestALeakThatOutlastsDecodesFaultIsAWarning(t *testing.T) {
	r := dropping(500)
	r.SetFault(simulate.RequestDropped, 0.3)
	r.run(3 * time.Minute)
	r.want(t, neverClaimed)
}

func TestOnlyAFullCacheIsCriticalBesideItsCause(t *testing.T) {
	r := dropping(11_000)
	if usage := r.Prefill.CacheUsage(); usage < 0.5 || usage > 0.9 {
		t.Fatalf("the cache is %g full, which would not be critical by itself", usage)
	}
	r.want(t, notForwarded, followsOn)
	dropping(40_000).want(t, notForwarded, "prefill blocks_stranded/never_claimed critical")
}

func TestOnlyAFaultThatIsHeardOfInThePoolTakesTheBlame(t *testing.T) {
	for name, change := range map[string]func(*model.Engine){
		"muted":           func(decode *model.Engine) { decode.Policy.Mutes = []model.Mute{{Kind: model.TransferStopped}} },
		"of another pool": func(decode *model.Engine) { decode.Pool = "other" },
	} {
		t.Run(name, func(t *testing.T) {
			r := dropping(500)
			change(&r.decode)
			r.run(2 * time.Minute)
			for _, f := range r.status.Findings {
				if f.Engine == "prefill" && f.Severity == model.Warning {
					return
				}
			}
			t.Errorf("prefill has no warning: %+v", r.status.Findings)
		})
	}
}

func TestNoticesRepeatedAfterFailedTransfersAreNoSecondWarning(t *testing.T) {
	r := newLogRig(simulate.Deployment{}, 2)
	r.showPrefill = true
	r.run(time.Minute)
	r.SetFault(simulate.TransferFails, 1)
	repeated := event(model.BlocksStranded, catalogue.UnknownRequestNotified, 10)
	for range 5 {
		r.prefill.Log = model.Reading[[]model.LogBatch]{Value: []model.LogBatch{{Events: []model.LogEvent{repeated}}}, Time: r.Now()}
		r.run(interval)
	}
	r.want(t, "decode transfer_failed/undetermined critical", "prefill blocks_stranded/unknown_request_notified info")
}

func TestADeadListenerInSightIsNotTakenForABadAddress(t *testing.T) {
	r := newLogRig(simulate.Deployment{}, 2)
	r.showPrefill = true
	r.run(time.Minute)
	r.blame = new(event(model.HandshakeFailed, catalogue.SideChannelLoopback, 1))
	r.SetFault(simulate.TransferFails, 1)
	r.run(20 * time.Second)
	r.want(t, "decode handshake_failed/side_channel_loopback critical")

	r.prefill.PID = 200
	r.prefill.Log = model.Reading[[]model.LogBatch]{Value: []model.LogBatch{{Events: []model.LogEvent{listenerDied}}}, Time: r.Now()}
	r.run(interval)
	r.want(t, "decode handshake_failed/side_channel_timeout critical", "prefill handshake_failed/side_channel_listener_died critical")
	r.says(t, model.HandshakeFailed, "The listener of its peer prefill has died.", "Restart prefill")
}
