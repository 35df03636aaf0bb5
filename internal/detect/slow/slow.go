// Package slow asks whether an engine's transfers have become slow: beside
// its own past (speed_fell), or with one peer beside the others (slow_peer).
package slow

import (
	"fmt"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/path"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/detect/transfers"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	// usual is the transfers that were not slow, fading with time.
	usual transfers.BySize
	own   comparison
	peers transfers.PerPeer[peerComparison]
}

// comparison judges transfers a batch at a time.
type comparison struct {
	share.Streak
	batch    batch
	evidence string
}

// peerComparison sets one peer's transfers against those that the others made meanwhile.
type peerComparison struct {
	comparison
	// others is where the totals of the other peers stood as the batch began.
	others transfers.BySize
	// allAt is the engine's count of transfers at the peer's last one.
	allAt uint64
}

const (
	// Peers are compared at the same moment and load, so less than transfers.Noticeable tells them apart.
	leastPeerExcess = 20 * time.Millisecond
	// After this many batches' worth with no other peer to compare, a peer is no longer judged.
	mostAlone = 10
)

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	counter := transfers.Of(e)
	if counter.Earlier != nil {
		d.usual = *counter.Earlier
	}
	if counter.Round.Counted {
		d.compareWithPast(e, counter.Round)
	}
	if counter.Lost {
		d.peers = nil
	}
	if counter.Tracing(e) && counter.Step != nil {
		d.peers = d.peers.Follow(&counter.Traced)
		for peer, c := range d.peers {
			c.compare(e, counter, peer)
		}
	}
	// The slowness was that of TCP, and must not outlast the fallback as a cause of its own.
	if path.Of(e).JustLeftTCP() {
		d.own.Streak = share.Streak{}
		for _, c := range d.peers {
			c.Streak = share.Streak{}
		}
	}
}

func (d *Detector) compareWithPast(e *detector.Engine, round transfers.Round) {
	c, enough := &d.own, e.MinRequests()*round.PerRequest
	if c.batch.from.IsZero() {
		c.batch = newBatch(e, e.Now.Add(-round.Span))
	}
	c.batch.AddScaled(round.BySize, 1)
	all := c.batch.Total()
	if all.Transfers < enough {
		return
	}

	allowed, known := c.batch.allowedBy(d.usual, enough)
	// Only the metrics give the length of a step, without which a busy engine would pass for a slow link.
	comparable := known && e.Metrics.Up() && d.usual.Total().Transfers >= share.LastingSteps*enough
	slow := comparable && c.batch.isSlow(e, allowed, round.PerRequest, transfers.Noticeable)
	c.Note(slow, c.batch.from)
	if slow {
		c.evidence = fmt.Sprintf("Since %s, transfers of %s take %s. Before, they took at most %s.",
			wording.Clock(c.From), wording.Bytes(all.MeanBytes()), pace(all), wording.Latency(allowed/all.Transfers))
	} else if !c.Raised {
		d.usual.AddScaled(d.usual, detector.Fade(e.Now.Sub(c.batch.from).Seconds())-1)
		d.usual.AddScaled(c.batch.BySize, 1)
	}
	c.batch = newBatch(e, e.Now)
}

func (c *peerComparison) compare(e *detector.Engine, counter *transfers.Counter, peer *transfers.Peer) {
	enough := e.MinRequests() * counter.Ranks
	others := transfers.SizesOf(counter.All)
	others.AddScaled(transfers.SizesOf(peer.Total), -1)
	begin := func() { c.batch, c.others = newBatch(e, e.Now), others }
	if peer.Step.Transfers > 0 {
		c.allAt = counter.All.Transfers
	}
	// A peer that the router no longer uses does no harm.
	unused := float64(counter.All.Transfers-c.allAt) >= share.LastingSteps*enough && e.Now.Sub(peer.ActiveAt) > detector.GoneAfter
	if unused || c.batch.from.IsZero() {
		c.Streak = share.Streak{}
		begin()
		return
	}

	c.batch.AddScaled(transfers.SizesOf(peer.Step), 1)
	meanwhile := others
	meanwhile.AddScaled(c.others, -1)
	all := c.batch.Total()
	allowed, known := c.batch.allowedBy(meanwhile, enough/2)
	switch {
	case all.Transfers < enough, peer.Name == model.OtherPeers:
	case known:
		slow := c.batch.isSlow(e, allowed, counter.Ranks, leastPeerExcess)
		c.Note(slow, c.batch.from)
		if slow {
			c.evidence = fmt.Sprintf("Since %s, transfers of %s with %s take %s. With its other peers, they take at most %s.",
				wording.Clock(c.From), wording.Bytes(all.MeanBytes()), peer.Name, pace(all), wording.Latency(allowed/all.Transfers))
		}
		begin()
	case all.Transfers >= mostAlone*enough:
		c.Note(false, c.batch.from) // if it is still slow, the engine's own past shows that
		begin()
	}
}

func pace(t transfers.Timing) string {
	return fmt.Sprintf("%s (%s/s)", wording.Latency(t.MeanSeconds()), wording.Bytes(t.Bytes/t.Seconds))
}

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	named := 0
	for _, peer := range transfers.Of(e).Peers() {
		if c := d.peers[peer]; c != nil && c.Raised && named < transfers.MostNamed {
			verdicts.Add(model.TransportDegraded, detector.Fault(catalogue.SlowPeer, model.Warning, c.evidence))
			named++
		}
	}
	if d.own.Raised {
		verdicts.Add(model.TransportDegraded, detector.Fault(catalogue.SpeedFell, model.Warning, d.own.evidence))
	}
	if e.Trace.Up() || e.Metrics.Up() && e.Account.Can.TimeTransfers.Has {
		verdicts.Add(model.TransportDegraded, detector.Healthy())
	}
}
