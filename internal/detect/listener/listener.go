// Package listener asks whether the thread that takes the peers' messages has ended, as an engine's memory shows it.
// The engine goes on serving without it, and passes its health checks.
package listener

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// Detector follows one engine.
type Detector struct {
	// rank is one whose listener is gone.
	rank  string
	gone  detector.Stopwatch
	known bool
}

// settleFor outlasts a shutdown, in which threads end one by one.
const settleFor = 4 * time.Second

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	if !e.State.Up() {
		return
	}
	ranks := e.State.Value
	tells := func(rank model.RankState) bool { return rank.Queues != nil && rank.Queues.Listening != nil }
	dead := slices.IndexFunc(ranks, func(rank model.RankState) bool { return tells(rank) && !*rank.Queues.Listening })
	if dead >= 0 {
		d.rank = ranks[dead].Rank
	}
	d.known = slices.ContainsFunc(ranks, tells)
	d.gone.Note(dead >= 0, e.State.Time, settleFor)
}

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	switch {
	case !d.known:
	case !e.State.Up():
		verdicts.Add(model.HandshakeFailed, detector.Blind("the workers' memory cannot be read"))
	case d.gone.Reached(settleFor):
		verdicts.Add(model.HandshakeFailed, detector.Fault(catalogue.SideChannelListenerDied, model.Critical,
			fmt.Sprintf("The memory of rank %s shows that the thread which takes its peers' messages has ended.", d.rank)))
	default:
		verdicts.Add(model.HandshakeFailed, detector.Healthy())
	}
}
