package links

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

// congestion follows one port's signs of congestion. Some are normal on a busy
// network, so they are a warning only when transfers are slow too.
type congestion struct {
	share.Streak
	evidence string
	// crawls is set while transfers are far below the link's rate.
	crawls bool
}

// stallSignal counts ticks, where the other signs count packets.
const stallSignal = "port_xmit_wait"

const (
	// Packets are reckoned at the largest size, and the data of a tick at one word.
	packetBytes, wordBytes = 4096, 4
	// A port is congested above these shares of its packets and of its words.
	packetShare, stallShare = 0.01, 0.5
	// A port that carries little would be congested by a handful.
	leastSignals = 100
)

func (c *congestion) observe(deltas *detector.Deltas, port model.RDMAPort, received, sent float64, at time.Time, kvMoved bool) {
	var worst float64
	for _, counter := range model.RDMACounters {
		count, read := port.Counters[counter.Name]
		if !read || counter.Class == model.RDMALinkError || counter.Class == model.RDMAFailedWork {
			continue
		}
		tolerated := packetShare * (received + sent) / packetBytes
		if counter.Name == stallSignal {
			tolerated = stallShare * max(received, sent) / wordBytes
		}
		rise, seconds := deltas.Rise(port.Name(), counter.Name, count, at)
		if excess := rise / max(leastSignals, tolerated); excess > max(1, worst) {
			worst = excess
			c.evidence = fmt.Sprintf("%s counted %s %s (%s) in %s, while it carried %s.",
				model.CleanLabel(port.Name()), wording.Number(rise), counter.Meaning, counter.Name, wording.Latency(seconds), wording.Bytes(received+sent))
		}
	}
	// A port that is idle while KV moves is no longer in the way.
	if received+sent > 0 || kvMoved {
		c.Note(worst > 0, at)
	}
}

// compareSpeed goes by the link's rate, since a port that has been congested from the start has no better past.
func (c *congestion) compareSpeed(e *detector.Engine) {
	const crawlShare = 0.1
	route, kv := e.Report.Route, path.Of(e).Recent()
	if !c.Raised || route == nil {
		c.crawls = c.crawls && c.Raised
		return
	}
	crawl := crawlShare * route.LinkRate
	if c.crawls {
		crawl *= 2 // so that a speed at the limit does not flap
	}
	onTheLink := kv.MeanSeconds() - transfers.PollingDelay(model.TransferTotals{}, e.Account.Transfers)
	c.crawls = route.Speed < crawl && onTheLink > transfers.Noticeable.Seconds()+kv.MeanBytes()/crawl
}

func (c *congestion) verdict(e *detector.Engine) model.Verdict {
	route := e.Report.Route
	if route == nil || path.Of(e).Settled != model.PathRDMA {
		return model.Verdict{}
	}
	verdict := detector.Fault(catalogue.LinkCongested, detector.WarnIf(c.crawls), c.evidence)
	if route.LinkRate > 0 {
		detector.Say(&verdict, "A rank's transfers reach %s/s, on a link of %s/s.", wording.Bytes(route.Speed), wording.Bytes(route.LinkRate))
	}
	return verdict
}
