package path

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/transfers"
	"github.com/kvscope/kvscope/internal/model"
)

// carried is KV, and what the links carried meanwhile.
type carried struct {
	kv transfers.Timing
	// bytes lacks a kind of link that could not be read in any of the rounds.
	bytes map[model.Path]float64
	// hits are the probes' samples of the transport's own functions.
	hits map[model.Transport]float64
	// byRate has the kinds whose bytes come from a rate, which may lag behind the transfers.
	byRate []model.Path
}

func (c *carried) add(next carried) {
	c.kv.AddScaled(next.kv, 1)
	if c.bytes == nil {
		c.bytes, c.hits = maps.Clone(next.bytes), maps.Clone(next.hits)
		return
	}
	maps.DeleteFunc(c.bytes, func(path model.Path, _ float64) bool { return !ratios(next.bytes).seen(path) })
	for path := range c.bytes {
		c.bytes[path] += next.bytes[path]
	}
	for transport, hits := range next.hits {
		c.hits[transport] += hits
	}
}

func (c *carried) halve() {
	c.kv.AddScaled(c.kv, -0.5)
	for path := range c.bytes {
		c.bytes[path] /= 2
	}
	for transport := range c.hits {
		c.hits[transport] /= 2
	}
}

// dropBefore forgets the bytes between transfers, which say nothing of them. Those from a rate are kept, since they may be late.
func (c *carried) dropBefore(round carried) {
	earlier := c.bytes
	*c = carried{}
	c.add(round)
	for _, path := range round.byRate {
		c.bytes[path] += earlier[path]
	}
}

// linkCounters turns the running counters of an engine's links into rounds.
type linkCounters struct {
	devices, sockets detector.Deltas
	// tcp keeps the workers' bytes apart from the pod's, which include them.
	tcp map[string]model.TCPBytes
}

// read takes the direction in which the engine's own transfers move KV. stale is set if a counter has no new reading.
func (l *linkCounters) read(e *detector.Engine, transmits bool, localShare float64) (round carried, stale bool) {
	round = carried{bytes: map[model.Path]float64{}, hits: l.readSamples(e)}
	count := func(path model.Path, device string, traffic model.Traffic, at time.Time) {
		rise := l.devices.Carried(string(path)+device, traffic, transmits, at)
		stale = stale || rise.Stale
		if !rise.Known {
			return
		}
		round.bytes[path] += rise.Bytes
		if traffic.ReceiveBytes == nil && !slices.Contains(round.byRate, path) {
			round.byRate = append(round.byRate, path)
		}
	}
	for _, gpu := range e.Links.GPUs {
		if gpu.Source != model.SourceDCGMExporter { // exporterRates has those
			count(model.PathNVLink, gpu.UUID, gpu.NVLink, e.Links.GPUsAt)
			count(model.PathPCIe, gpu.UUID, gpu.PCIe, e.Links.GPUsAt)
		}
	}
	for _, port := range e.Links.Ports {
		count(model.PathRDMA, port.Name(), port.Traffic, e.Links.PortsAt)
	}
	// The KV may be on the very port whose bytes are not known.
	if slices.ContainsFunc(e.Links.Ports, func(p model.RDMAPort) bool { return (p.IsFast() || p.Failure != nil) && p.Traffic.ReceiveBytes == nil }) {
		delete(round.bytes, model.PathRDMA)
	}
	tcp, staleTCP := l.readTCP(e)
	if tcp.Scope != "" && transmits {
		round.bytes[model.PathTCP] = tcp.Sent
	} else if tcp.Scope != "" {
		round.bytes[model.PathTCP] = tcp.Received
	}
	for path := range round.bytes {
		round.bytes[path] /= localShare
	}
	l.devices.Forget(e.Now)
	return round, stale || staleTCP
}

func (l *linkCounters) readSamples(e *detector.Engine) map[model.Transport]float64 {
	hits := map[model.Transport]float64{}
	for _, trace := range e.Trace.Value {
		process := strconv.Itoa(trace.PID)
		for transport, count := range trace.Transports {
			if !l.devices.Knows(process, string(transport)) {
				l.devices.Rise(process, string(transport), 0, trace.Since) // a trace begins at zero
			}
			if e.Trace.Up() {
				rise, _ := l.devices.Rise(process, string(transport), count, e.Trace.Time)
				hits[transport] += rise
			}
		}
	}
	return hits
}

// readTCP returns the round's TCP bytes, and reports their total over processes that come and go.
func (l *linkCounters) readTCP(e *detector.Engine) (rise model.TCPBytes, stale bool) {
	e.Report.TCP = model.TCPBytes{}
	if !e.Network.Up() {
		return rise, false
	}
	count := func(scope, device string, traffic model.Traffic) {
		sent, received := l.sockets.Carried(device, traffic, true, e.Network.Time), l.sockets.Carried(device, traffic, false, e.Network.Time)
		stale = stale || sent.Stale || received.Stale
		if received.Known {
			rise = model.TCPBytes{Scope: scope, Sent: rise.Sent + sent.Bytes, Received: rise.Received + received.Bytes}
		}
	}
	for _, process := range e.Network.Value.Processes {
		count("workers", strconv.Itoa(process.PID), process.TCP)
	}
	if rise.Scope == "" {
		count("pod", "pod", e.Network.Value.PodTCP)
	}
	l.sockets.Forget(e.Network.Time)

	if l.tcp == nil {
		l.tcp = map[string]model.TCPBytes{}
	}
	before := l.tcp[rise.Scope]
	e.Report.TCP = model.TCPBytes{Scope: rise.Scope, Sent: before.Sent + rise.Sent, Received: before.Received + rise.Received}
	l.tcp[rise.Scope] = e.Report.TCP
	return rise, stale
}
