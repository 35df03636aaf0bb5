package detect

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// routeDetector sets the KV that an engine moves against what its links carry, and raises tcp_fallback.
type routeDetector struct {
	odometer odometer
	// pending is what the links carried in the rounds that may belong to the next transfers to end.
	pending carriage
	// recent halves with each judgement, and fresh counts the transfers since the last.
	recent carriage
	fresh  float64
	shown  *model.Route

	// onTCP counts the judgements in a row that said TCP, from tcpFrom.
	onTCP    int
	tcpFrom  time.Time
	wasFast  model.Path
	fastAt   time.Time
	fallback []string
}

// carriage is KV, and what the links carried meanwhile.
type carriage struct {
	kv timing
	// bytes lacks a kind of link that could not be read in any of the rounds.
	bytes map[model.Path]float64
	hits  map[model.Transport]float64
}

func (c *carriage) add(next carriage) {
	c.kv.addScaled(next.kv, 1)
	if c.bytes == nil {
		c.bytes, c.hits = maps.Clone(next.bytes), maps.Clone(next.hits)
		return
	}
	maps.DeleteFunc(c.bytes, func(path model.Path, _ float64) bool { _, read := next.bytes[path]; return !read })
	for path := range c.bytes {
		c.bytes[path] += next.bytes[path]
	}
	for transport, hits := range next.hits {
		c.hits[transport] += hits
	}
}

func (c *carriage) halve() {
	c.kv.addScaled(c.kv, -0.5)
	for path := range c.bytes {
		c.bytes[path] /= 2
	}
	for transport := range c.hits {
		c.hits[transport] /= 2
	}
}

// judgementsToRaise lets the edges of one window pass, where bytes and transfers are counted apart.
const judgementsToRaise = 2

func (e *engine) detectRoute(p *pool) {
	d, round := &e.route, e.readCarriage()
	// A new start may take another path. Its finding, and the path that it had, stay until that shows.
	if e.step != nil && e.step.restarted || e.flows.step != nil && e.flows.restarted {
		d.pending, d.recent, d.fresh, d.shown = carriage{}, carriage{}, 0, nil
	}
	if round.kv = e.speed.step; round.kv.transfers == 0 {
		// Other traffic between transfers says nothing of them.
		if underWay := e.meter.totals.waiting > 0 || e.flows.step != nil && e.flows.step.Open > 0; !underWay {
			d.pending = carriage{}
		}
		d.pending.add(round)
		return
	}
	d.pending.add(round)
	// A link that has come into sight is compared from now on.
	if len(d.pending.bytes) > len(d.recent.bytes) {
		d.recent, d.fresh = carriage{}, 0
	}
	d.recent.add(d.pending)
	d.fresh, d.pending = d.fresh+d.pending.kv.transfers, carriage{}
	if d.fresh < e.Policy.Thresholds.MinRequests/2*e.speed.ranks || d.recent.kv.bytes == 0 {
		return
	}

	route := e.routeOf(d.recent, p)
	d.shown, d.fresh = &route, 0
	d.recent.halve()
	e.judgeRoute(route, p)
}

// readCarriage takes the direction in which the engine's own transfers move KV.
func (e *engine) readCarriage() carriage {
	o, links, transmit := &e.route.odometer, &e.Links, e.compat.Mode == model.ConnectorPush || e.flows.writes()
	round := carriage{bytes: map[model.Path]float64{}, hits: map[model.Transport]float64{}}
	count := func(path model.Path, device string, traffic model.Traffic, at time.Time) {
		if bytes, known := o.carried(string(path)+device, traffic, transmit, at); known {
			round.bytes[path] += bytes
		}
	}
	for _, gpu := range links.GPUs {
		count(model.PathNVLink, gpu.UUID, gpu.NVLink, links.GPUsAt)
		count(model.PathPCIe, gpu.UUID, gpu.PCIe, links.GPUsAt)
	}
	for _, port := range links.Ports {
		count(model.PathRDMA, port.Name(), port.Traffic, links.PortsAt)
	}
	// The KV may be on the very port whose bytes are not known.
	if slices.ContainsFunc(links.Ports, func(p model.RDMAPort) bool { return (p.IsFast() || p.Failure != nil) && p.Traffic.ReceiveBytes == nil }) {
		delete(round.bytes, model.PathRDMA)
	}
	if tcp := e.tcp.step; tcp.Scope != "" && transmit {
		round.bytes[model.PathTCP] = tcp.Sent
	} else if tcp.Scope != "" {
		round.bytes[model.PathTCP] = tcp.Received
	}
	for _, trace := range e.Trace.Value {
		for transport, hits := range trace.Transports {
			device := strconv.Itoa(trace.PID)
			if _, known := o.marks[counterKey{device, string(transport)}]; !known {
				o.rise(device, string(transport), 0, trace.Since)
			}
			if e.Trace.Up() {
				rise, _ := o.rise(device, string(transport), hits, e.Trace.Time)
				round.hits[transport] += rise
			}
		}
	}
	o.forget(e.seen)
	return round
}

func (e *engine) judgeRoute(route model.Route, p *pool) {
	d := &e.route
	carried, seen := route.Carried[model.PathTCP]
	if d.fallback != nil {
		// The slowness was the fallback's, and must not outlast it as a cause of its own.
		defer func() {
			if d.fallback == nil {
				e.forgetSlowness()
			}
		}()
	}
	switch route.Path {
	case model.PathTCP:
		if d.onTCP++; d.onTCP == 1 {
			d.tcpFrom = e.seen
		}
	case model.PathUnknown:
		if seen && carried < mayCarry {
			d.onTCP, d.fallback = 0, nil
		}
		return
	default:
		d.onTCP, d.fallback, d.wasFast, d.fastAt = 0, nil, route.Path, e.seen
		return
	}
	if better := e.betterThanTCP(p); better != "" && d.onTCP >= judgementsToRaise {
		d.fallback = []string{fmt.Sprintf("Its KV has ridden TCP since %s, at %s/s for each rank.", clock(d.tcpFrom), size(route.Speed)), route.Evidence, better}
	}
}

// betterThanTCP says what faster path the engine has, or had.
func (e *engine) betterThanTCP(p *pool) string {
	d := &e.route
	hasNVLink := slices.ContainsFunc(e.Links.GPUs, func(gpu model.GPU) bool { count, _ := gpu.WorkingNVLinks(); return count > 0 })
	switch {
	case d.wasFast != "":
		return fmt.Sprintf("Until %s its path was %s.", clock(d.fastAt), d.wasFast)
	case e.Links.NodeHasRDMA:
		var names []string
		for _, port := range e.Links.Ports {
			if port.IsFast() && len(names) < mostPeersNamed {
				names = append(names, port.Name())
			}
		}
		if len(names) == 0 {
			return "The node has an active RDMA port, though none of those that the engine has."
		}
		return "The node has active RDMA ports, such as " + model.CleanLabel(strings.Join(names, ", ")) + "."
	case hasNVLink && e.peersAreLocal(p):
		return "Its peers are on this node, and its GPUs have NVLink."
	default:
		return ""
	}
}

// peersAreLocal goes by the connector's own list of peers, and without it by what shows of the deployment.
func (e *engine) peersAreLocal(p *pool) bool {
	ids := model.DetailsOf(e.State.Value).Peers
	if len(ids) == 0 {
		return e.company.peerOnNode && !e.setup().Kubernetes
	}
	return !slices.ContainsFunc(ids, func(id string) bool {
		return !slices.ContainsFunc(p.now.node, func(other *engine) bool { return model.DetailsOf(other.State.Value).EngineID == id })
	})
}

// routeFaults come before the slowness that they explain.
func (e *engine) routeFaults() (faults []model.Verdict) {
	if evidence := e.route.fallback; evidence != nil {
		faults = append(faults, fault(model.TCPFallback, model.Warning, evidence...))
	}
	if congested := e.congestionVerdict(); congested.Judgement == model.Faulty {
		faults = append(faults, congested)
	}
	return faults
}
