package detect_test

import (
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

// asked is the memory of a prefill with 20 senders.
type asked struct{ asks, held, writing int }

// senderRig shows a prefill alone, whose memory is a function of the seconds since the rig began.
func senderRig(rate float64, memory func(seconds int) asked) *rig {
	r := newRig(1, simulate.Deployment{}, simulate.Workload{Rate: rate, MinTokens: 500, MaxTokens: 1000, Generation: time.Second}).withSettings(true)
	r.showPrefill, r.prefillAlone = true, true
	r.editPrefill = func(e *model.Engine) {
		now := memory(int(r.Now().Sub(epoch).Seconds()))
		details := &model.ConnectorDetails{Kind: model.ConnectorWritten, Senders: 20, Asks: now.asks, Writing: &now.writing}
		e.State = model.Reading[[]model.RankState]{Time: r.Now(), Value: []model.RankState{{HeldCount: now.held, Details: details}}}
	}
	return r
}

func TestWhyAsksQueueOnPrefill(t *testing.T) {
	for name, test := range map[string]struct {
		rate   float64
		memory func(s int) asked
		want   []string
	}{
		"what it finishes stays":       {2, func(s int) asked { return asked{21 + 2*s, 2 * s, 0} }, []string{"prefill transfer_failed/senders_blocked warning"}},
		"it gets no requests":          {0, func(s int) asked { return asked{21 + 2*s, 0, 0} }, []string{"prefill transfer_failed/prefill_leg_lost warning"}},
		"it is overloaded, and sends":  {2, func(s int) asked { return asked{21 + 3*s, 30, 1} }, nil},
		"its writes are slow":          {2, func(s int) asked { return asked{21 + 2*s, 2 * s, 20} }, nil},
		"decode does not ask":          {2, func(s int) asked { return asked{5, 2 * s, 0} }, nil},
		"it is idle after cancels":     {0, func(int) asked { return asked{25, 0, 0} }, nil},
		"a burst is cancelled at once": {0, func(s int) asked { return asked{21 + 50*min(1, s), 0, 0} }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := senderRig(test.rate, test.memory)
			r.run(2 * time.Minute)
			r.want(t, test.want...)
			r.wantRaised(t, len(test.want))
		})
	}
}

func TestBlockedSendersLastUntilTheirQueueHasGone(t *testing.T) {
	r := senderRig(2, func(s int) asked {
		if s > 180 {
			return asked{asks: 12}
		}
		return asked{asks: 21 + 2*min(s, 60), held: 2 * min(s, 60)}
	})
	r.run(3 * time.Minute)
	r.want(t, "prefill transfer_failed/senders_blocked warning")
	r.run(interval)
	r.want(t)
	r.wantRaised(t, 1)
}

func TestASendersTimeoutsAreAFaultOnlyWhileRequestsWait(t *testing.T) {
	for deferred, want := range map[float64][]string{0: nil, 50: {"decode transfer_failed/senders_blocked critical"}} {
		r := newLogRig(simulate.Deployment{}, 0)
		r.edit = func(m *model.Metrics) { m.Gauges[model.DeferredRequests] = deferred }
		for range 20 {
			r.logs(event(model.TransferFailed, catalogue.SendersBlocked, 1))
		}
		r.want(t, want...)
	}
}
