package detect

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// congestion follows one port's signs of congestion. Some are normal on a busy
// network, so they are a warning only when transfers are slow too.
type congestion struct {
	streak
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
	leastSignals            = 100
)

func (c *congestion) observe(o *odometer, port model.RDMAPort, received, sent float64, at time.Time, kvMoved bool) {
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
		rise, seconds := o.rise(port.Name(), counter.Name, count, at)
		if excess := rise / max(leastSignals, tolerated); excess > max(1, worst) {
			worst = excess
			c.evidence = fmt.Sprintf("%s counted %s %s (%s) in %s, while it carried %s.",
				model.CleanLabel(port.Name()), wording.Number(rise), counter.Meaning, counter.Name, moment(seconds), size(received+sent))
		}
	}
	// A port that is idle while KV moves is no longer in the way.
	if received+sent > 0 || kvMoved && !o.repeated {
		c.note(worst > 0, at)
	}
	c.crawls = c.crawls && c.raised
}

func (e *engine) congestionVerdict() model.Verdict {
	route := e.route.shown
	if route == nil || e.route.settled != model.PathRDMA {
		return model.Verdict{}
	}
	for _, name := range slices.Sorted(maps.Keys(e.links.ports)) {
		c := &e.links.ports[name].congestion
		if !c.raised {
			continue
		}
		// Where it has been congested from the start, there is no better past to go by.
		const crawl = 0.1
		kv := e.route.recent.kv
		waited := 2 * stepClockOf(e.Metrics.Value).meanSince(stepClock{})
		share := crawl
		if c.crawls {
			share *= 2 // so that a speed at the limit does not flap
		}
		c.crawls = route.Speed < share*route.LinkRate && kv.meanSeconds()-waited > leastFall.Seconds()+kv.meanBytes()/route.LinkRate/share
		verdict := fault(catalogue.LinkCongested, warnIf(c.crawls), c.evidence)
		if route.LinkRate > 0 {
			verdict.Evidence = append(verdict.Evidence, fmt.Sprintf("A rank's transfers reach %s/s, on a link of %s/s.", size(route.Speed), size(route.LinkRate)))
		}
		return verdict
	}
	return model.Verdict{}
}
