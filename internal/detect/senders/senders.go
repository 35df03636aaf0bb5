// Package senders asks why decode's asks queue on a prefill that writes the KV.
//
// Such a prefill has a fixed number of senders. Each takes one ask, and waits for its request until a timeout, whether or not that will ever come.
// Asks also queue in good health, behind requests that prefill has yet to compute. What becomes of the requests meanwhile tells these apart.
package senders

import (
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	readAt time.Time
	// span is nil unless asks queue behind senders that wait.
	span *span
	// fault stands until the queue has gone: each sender that gives up lets a few requests through.
	fault model.Verdict
}

// span is what has happened since first was read.
type span struct {
	first, last reading
	from        time.Time
	lasted      detector.Stopwatch
	offered     float64
	// rises counts the readings that had more asks than the one before.
	rises int
}

// reading is of the rank with the longest queue.
type reading struct {
	senders, asks, held float64
	// waiting is set if most senders are known not to be writing.
	waiting bool
}

// most is the share of the requests that must go one way to name a cause.
const most = 0.5

func read(ranks []model.RankState) (longest reading) {
	for _, rank := range ranks {
		if d := rank.Details; d != nil && d.Senders > 0 && float64(d.Asks) >= longest.asks {
			longest = reading{senders: float64(d.Senders), asks: float64(d.Asks), held: float64(rank.HeldCount)}
			longest.waiting = d.Writing != nil && float64(*d.Writing) < most*longest.senders
		}
	}
	return longest
}

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	if !e.State.Up() || !e.Metrics.Up() || !e.Account.Can.CountHandovers.Has || e.Restarted() {
		d.span = nil
	}
	if d.span != nil && e.Account.Step != nil {
		d.span.offered += e.Account.Step.Offered
	}
	if !e.State.Up() || e.State.Time.Equal(d.readAt) {
		return
	}
	d.readAt = e.State.Time
	switch now := read(e.State.Value); {
	case now.asks <= now.senders:
		d.span, d.fault = nil, model.Verdict{}
	case !now.waiting:
		d.span = nil
	default:
		d.follow(e, now)
	}
}

// follow judges a span once it is long enough and has seen enough requests, and then begins the next.
func (d *Detector) follow(e *detector.Engine, now reading) {
	if d.span == nil {
		d.span = &span{first: now, last: now, from: d.readAt}
	}
	s, limit := d.span, detector.Seconds(e.Policy.Thresholds.HungSeconds)
	if now.asks > s.last.asks {
		s.rises++
	}
	s.last = now
	s.lasted.Note(true, d.readAt, limit)
	asked, kept := now.asks-s.first.asks, now.held-s.first.held
	if !s.lasted.Reached(limit) || max(asked, s.offered) < e.MinRequests() {
		return
	}
	// It is a warning, since the decodes that wait know the harm.
	switch got := s.offered + e.Account.Life.Running + e.Account.Life.Waiting; {
	case kept >= max(e.MinRequests(), most*s.offered):
		d.fault = detector.Fault(catalogue.SendersBlocked, model.Warning)
		detector.Say(&d.fault, "Since %s it has finished %s, and holds %s more than it did.", wording.Clock(s.from), wording.Requests(s.offered), wording.Number(kept))
	// Requests that were all cancelled at once leave their asks too, but in one burst.
	case asked >= e.MinRequests() && got < most*asked && s.rises >= share.LastingSteps:
		d.fault = detector.Fault(catalogue.PrefillLegLost, model.Warning)
		detector.Say(&d.fault, "Since %s decode has asked it for KV %s, and the router has sent it %s.", wording.Clock(s.from), wording.Times(int(asked)), wording.Requests(got))
	case s.offered < e.MinRequests():
		return
	default:
		d.span = nil
		return
	}
	detector.Say(&d.fault, "Its %s senders are all taken and hardly write, and %s more asks queue behind them.", wording.Number(now.senders), wording.Number(now.asks-now.senders))
	d.span = nil
}

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	if d.fault.Judgement == model.Faulty && !e.State.Up() {
		verdicts.Add(model.TransferFailed, detector.Blind("the workers' memory cannot be read"))
		return
	}
	verdicts.Add(model.TransferFailed, d.fault)
}
