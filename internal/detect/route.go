package detect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// routeDetector sets the KV that an engine moves against what its links carry, and raises tcp_fallback.
type routeDetector struct {
	odometer odometer
	// pending is what the links carried in the rounds that may belong to the next transfers to end.
	pending carriage
	waited  int
	// recent halves with each judgement, and fresh counts the transfers since the last.
	recent carriage
	fresh  float64
	shown  *model.Route
	// sampled is what the probes last saw, since they look only now and then.
	sampled sample

	// leaning is what the last agreeing judgements said, from leaningFrom.
	leaning     model.Path
	agreeing    int
	leaningFrom time.Time
	// offTCP counts the judgements in a row that spoke against TCP.
	offTCP int
	// settled is the last path that enough judgements agreed on. Findings go by it, and it outlasts a restart.
	settled  model.Path
	wasFast  model.Path
	fastAt   time.Time
	fallback []string
	staging  stagingDetector
	late     lateLinks
}

// likely takes the first judgement for the path until one has settled.
func (d *routeDetector) likely() model.Path { return cmp.Or(d.settled, d.leaning, model.PathUnknown) }

// isFast reports whether the KV is seen to take a path that is not TCP.
func (d *routeDetector) isFast() bool {
	return d.likely() != model.PathUnknown && d.likely() != model.PathTCP
}

// carriage is KV, and what the links carried meanwhile.
type carriage struct {
	kv timing
	// bytes lacks a kind of link that could not be read in any of the rounds.
	bytes map[model.Path]float64
	hits  map[model.Transport]float64
	// byRate has the kinds whose bytes come from a rate, which may lag behind the transfers.
	byRate []model.Path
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

// dropBefore forgets the traffic between transfers, which says nothing of them, unless it may be theirs and late.
func (c *carriage) dropBefore(round carriage) {
	earlier := c.bytes
	*c = carriage{}
	c.add(round)
	for _, path := range round.byRate {
		c.bytes[path] += earlier[path]
	}
}

// judgementsToSettle lets the edges of one window pass, where bytes and transfers are counted apart.
const judgementsToSettle = 2

func (e *engine) detectRoute(p *pool) {
	d, round := &e.route, e.readCarriage()
	// A new start may take another path. Its finding, and the path that it had, stay until that shows.
	if e.step != nil && e.step.restarted || e.flows.step != nil && e.flows.restarted {
		d.pending, d.recent, d.fresh, d.shown, d.sampled = carriage{}, carriage{}, 0, nil, sample{}
	}
	round.kv = e.speed.step
	d.late.observe(e.Links.GPUs, round.kv.bytes*e.localShare(), e.transmitsKV(), e.seen)
	underWay := e.meter.totals.waiting > 0 || e.flows.step != nil && e.flows.step.Open > 0
	if e.speed.counted && !underWay && round.kv.transfers+d.pending.kv.transfers == 0 {
		d.pending.dropBefore(round)
		return
	}
	// Where one side's reading is late, the two are compared once it has caught up.
	if d.pending.add(round); d.pending.kv.transfers == 0 || !e.speed.counted || e.waitsForLinks() {
		return
	}
	// A link that has come into sight is compared from now on.
	if len(d.pending.bytes) > len(d.recent.bytes) {
		d.recent, d.fresh = carriage{}, 0
	}
	d.recent.add(d.pending)
	d.fresh, d.pending = d.fresh+d.pending.kv.transfers, carriage{}
	if d.fresh < e.Policy.Thresholds.MinRequests/2*e.speed.ranks || d.recent.kv.bytes == 0 {
		return
	}

	if seen := leadingTransport(d.recent.hits); seen.transport != "" {
		d.sampled, d.sampled.at = seen, e.seen
	}
	route := e.routeOf(d.recent, p)
	d.shown, d.fresh = &route, 0
	if route.Path != model.PathUnknown {
		d.staging.judge(route.Path, d.recent.hits)
	}
	d.recent.halve()
	e.judgeRoute(route, p)
}

// waitsForLinks gives a source of the links' bytes that has no new reading a few rounds to bring one.
func (e *engine) waitsForLinks() bool {
	const mostRounds = 3
	d := &e.route
	if d.waited++; d.waited > mostRounds || !d.odometer.repeated && !e.tcp.odometer.repeated {
		d.waited = 0
	}
	return d.waited > 0
}

func (e *engine) transmitsKV() bool { return e.compat.Mode == model.ConnectorPush || e.flows.writes() }

// localShare is the part of the counted KV that crosses this node's links: vLLM's count covers the ranks on other nodes too.
func (e *engine) localShare() float64 {
	local := len(e.State.Value)
	if !e.speed.byMetrics || local == 0 || e.Settings == nil {
		return 1
	}
	return float64(local) / float64(max(local, e.compat.TensorParallel*max(1, e.Settings.PipelineParallel)))
}

// readCarriage takes the direction in which the engine's own transfers move KV.
func (e *engine) readCarriage() carriage {
	o, links, transmit := &e.route.odometer, &e.Links, e.transmitsKV()
	round := carriage{bytes: map[model.Path]float64{}, hits: map[model.Transport]float64{}}
	o.repeated = false
	count := func(path model.Path, device string, traffic model.Traffic, at time.Time) {
		if bytes, known := o.carried(string(path)+device, traffic, transmit, at); known {
			round.bytes[path] += bytes
			if traffic.ReceiveBytes == nil && !slices.Contains(round.byRate, path) {
				round.byRate = append(round.byRate, path)
			}
		}
	}
	for _, gpu := range links.GPUs {
		if gpu.Source == model.SourceDCGMExporter {
			continue // lateLinks has it
		}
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
	for path := range round.bytes {
		round.bytes[path] /= e.localShare()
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
	// An unknown path says something only if it is surely not TCP.
	if route.Path == model.PathUnknown && !shares(route.Carried).ruledOut(model.PathTCP) {
		return
	}
	if route.Path != d.leaning {
		d.leaning, d.agreeing, d.leaningFrom = route.Path, 0, e.seen
	}
	d.agreeing++
	if d.offTCP++; route.Path == model.PathTCP {
		d.offTCP = 0
	}
	if d.fallback != nil && d.offTCP >= judgementsToSettle {
		// The slowness was the fallback's, and must not outlast it as a cause of its own.
		d.fallback, d.settled = nil, ""
		e.forgetSlowness()
	}
	if d.agreeing < judgementsToSettle || route.Path == model.PathUnknown {
		return
	}
	if d.settled = route.Path; route.Path != model.PathTCP {
		d.wasFast, d.fastAt = route.Path, e.seen
	} else if better := e.betterThanTCP(p); better != "" {
		d.fallback = []string{fmt.Sprintf("Its KV has ridden TCP since %s, at %s/s for each rank.", wording.Clock(d.leaningFrom), size(route.Speed)), route.Evidence, better}
	}
}

// betterThanTCP says what faster path the engine has, or had.
func (e *engine) betterThanTCP(p *pool) string {
	d := &e.route
	switch {
	case d.wasFast != "":
		return fmt.Sprintf("Until %s its path was %s.", wording.Clock(d.fastAt), d.wasFast)
	case e.Links.NodeHasRDMA:
		var names []string
		for _, port := range e.Links.Ports {
			if port.IsFast() && len(names) < mostPeersNamed {
				names = append(names, port.Name())
			}
		}
		if len(names) == 0 {
			return "The node has an active RDMA port, but the engine uses only others."
		}
		return "The node has active RDMA ports, such as " + model.CleanLabel(strings.Join(names, ", ")) + "."
	case e.hasNVLink() && e.peersAreLocal(p):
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
		faults = append(faults, fault(catalogue.TCPFallback, model.Warning, evidence...))
	}
	if e.route.staging.raised() {
		faults = append(faults, e.route.staging.verdict())
	}
	if congested := e.congestionVerdict(); congested.Judgement == model.Faulty {
		faults = append(faults, congested)
	}
	return faults
}
