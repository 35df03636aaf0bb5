// Package links asks whether a GPU link or an RDMA port that an engine uses is down, has errors, or is congested.
package links

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/path"
	"github.com/kvscope/kvscope/internal/detect/transfers"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows the links of one engine.
type Detector struct {
	deltas   detector.Deltas
	troubles map[troubleKey]*trouble
	gpus     map[string]*gpuBest
	ports    map[string]*portUse
}

type troubleKey struct {
	cause          model.Cause
	device, detail string
}

// trouble is a condition, or the errors that one counter has had of late.
type trouble struct {
	evidence    string
	from, heard time.Time
	count       float64
	// readings counts those in which it showed, and it is raised from the needed one on.
	readings, needed int
	// byDesign is set for a condition that the machine may have been built with.
	byDesign bool
}

// gpuBest is the most that a GPU has had.
type gpuBest struct {
	seen           time.Time
	nvlinks, lanes int
}

type portUse struct {
	seen             time.Time
	wasUp, carriedKV bool
	congestion       congestion
}

const (
	// errorsLinger is how long after its last error a link is taken to have mended.
	errorsLinger = 10 * time.Minute
	// gpuPatience is how long the best that a GPU has had is kept while it is out of sight.
	gpuPatience = time.Hour
	// A link mends some kinds of error by itself. Up to mendedRate of those a second are normal.
	mendedRate = 10
)

// errorLimit says at what rate, a second, a counter is trouble. At zero, any rise is.
type errorLimit struct {
	cause model.Cause
	rate  float64
}

var (
	nvlinkLimits = map[model.NVLinkError]float64{
		model.NVLinkRecovery: 0, model.NVLinkRecoveryFailed: 0, model.NVLinkPacket: 0,
		model.NVLinkCRC: mendedRate, model.NVLinkReplay: mendedRate, model.NVLinkSymbol: mendedRate, model.NVLinkDiscard: mendedRate,
	}
	pcieReplayLimit = errorLimit{catalogue.PCIeErring, mendedRate}
	// linkXIDs are those of NVLink, and 79, a GPU that has fallen off the bus.
	// https://docs.nvidia.com/deploy/xid-errors/
	linkXIDs = []int{74, 79, 137, 144, 145, 146, 147, 148, 149, 150, 155}
)

// Of returns the engine's Detector.
func Of(e *detector.Engine) *Detector { return detector.Of[*Detector](e) }

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	if !e.Account.Part.Connected {
		*d = Detector{}
		return
	}
	if d.troubles == nil {
		d.troubles, d.gpus, d.ports = map[troubleKey]*trouble{}, map[string]*gpuBest{}, map[string]*portUse{}
	}
	kvMoved := transfers.Of(e).Round.Total().Transfers > 0
	for _, gpu := range e.Links.GPUs {
		d.watchGPU(gpu, &e.Links, kvMoved || e.Account.Step != nil && e.Account.Step.Finished > 0)
	}
	for _, port := range e.Links.Ports {
		d.watchPort(e, port, kvMoved)
	}
	d.deltas.Forget(e.Now)
	maps.DeleteFunc(d.troubles, func(_ troubleKey, t *trouble) bool { return e.Now.Sub(t.heard) > errorsLinger })
	maps.DeleteFunc(d.gpus, func(_ string, g *gpuBest) bool { return e.Now.Sub(g.seen) > gpuPatience })
	maps.DeleteFunc(d.ports, func(_ string, p *portUse) bool { return e.Now.Sub(p.seen) > errorsLinger })
}

func (d *Detector) watchGPU(gpu model.GPU, links *model.Links, busy bool) {
	at, name := links.GPUsAt, model.CleanLabel(gpu.UUID)
	best := cmp.Or(d.gpus[name], &gpuBest{})
	d.gpus[name], best.seen = best, at
	if working, _ := gpu.WorkingNVLinks(); len(gpu.Links) > 0 {
		// Some GPUs are sold with links off, or bridged in pairs, so none at all is no loss unless it had some.
		best.nvlinks = max(best.nvlinks, working)
		usual := max(best.nvlinks, links.MostNVLinks[gpu.Name]*min(1, working))
		d.condition(troubleKey{cause: catalogue.NVLinkLost, device: name}, working < usual, at, "%s has %d working NVLinks, of %d.", name, working, usual)
	}
	// A GPU that is not in use may give up lanes.
	if width, most := gpu.PCIeLink.Width, gpu.PCIeMax.Width; width > 0 && most > 0 && (busy || width == most) {
		key := troubleKey{cause: catalogue.PCIeNarrowed, device: name}
		best.lanes = max(best.lanes, width, links.MostLanes[gpu.Name])
		d.condition(key, width < most, at, "%s runs on %d of its %d PCIe lanes.", name, width, most)
		if width < most {
			// Some servers and clouds give every GPU fewer lanes than it has.
			d.troubles[key].byDesign = width == best.lanes
		}
	}
	var covers time.Duration
	if gpu.Source == model.SourceDCGMExporter {
		covers = model.ExporterRefresh
	}
	for kind, count := range gpu.NVLinkErrors {
		if rate, judged := nvlinkLimits[kind]; judged {
			d.errors(name, "NVLink "+string(kind)+" errors", errorLimit{catalogue.NVLinkErring, rate}, count, at, covers)
		}
	}
	if gpu.PCIeReplays != nil {
		d.errors(name, "PCIe replays", pcieReplayLimit, *gpu.PCIeReplays, at, covers)
	}
	for _, xid := range linkXIDs {
		if gpu.XIDs != nil {
			d.errors(name, fmt.Sprint("its count of XID ", xid), errorLimit{cause: catalogue.GPUError}, gpu.XIDs[xid], at, covers)
		}
	}
}

func (d *Detector) watchPort(e *detector.Engine, port model.RDMAPort, kvMoved bool) {
	at, name := e.Links.PortsAt, model.CleanLabel(port.Name())
	use := cmp.Or(d.ports[name], &portUse{})
	d.ports[name], use.seen = use, at
	received, sent := d.deltas.Carried(name, port.Traffic, false, at), d.deltas.Carried(name, port.Traffic, true, at)
	// Where the engine's devices are not known, a port is its own once it has been busy under RDMA transfers.
	use.carriedKV = use.carriedKV || received.Bytes+sent.Bytes > 0 && path.Of(e).Latest == model.PathRDMA
	// A transport library may open every port, also those that have never had a cable.
	lifetime := port.Traffic.ReceiveBytes
	use.wasUp = use.wasUp || port.State == model.RDMAActive || lifetime != nil && *lifetime > 0
	if !use.isOwn(&e.Links) {
		return
	}

	if port.State != "" {
		d.condition(troubleKey{cause: catalogue.RDMAPortDown, device: name}, port.State != model.RDMAActive, at,
			"%s is %s.", name, model.CleanLabel(port.State+" (physically "+cmp.Or(port.PhysicalState, "unknown")+")"))
	}
	for _, counter := range model.RDMACounters {
		if count, read := port.Counters[counter.Name]; read && counter.Class == model.RDMALinkError {
			d.errors(name, counter.Name+" ("+counter.Meaning+")", rdmaLimit(counter), count, at, 0)
		}
	}
	use.congestion.observe(&d.deltas, port, received.Bytes, sent.Bytes, at, kvMoved && !received.Stale && !sent.Stale)
	use.congestion.compareSpeed(e)
}

// isOwn reports whether the engine uses the port. use may be nil.
func (use *portUse) isOwn(links *model.Links) bool {
	return use != nil && (links.Named || use.wasUp && (links.Tied || use.carriedKV))
}

func rdmaLimit(counter model.RDMACounter) errorLimit {
	// The narrow counters are of events that should never happen.
	const narrow = 8
	switch {
	case counter.Name == "link_downed":
		return errorLimit{cause: catalogue.RDMAFlapped}
	case counter.Bits <= narrow:
		return errorLimit{cause: catalogue.RDMAErring}
	default:
		return errorLimit{catalogue.RDMAErring, mendedRate}
	}
}

func (d *Detector) condition(key troubleKey, holds bool, at time.Time, format string, args ...any) {
	if !holds {
		delete(d.troubles, key)
		return
	}
	d.troubles[key] = &trouble{evidence: fmt.Sprintf(format, args...), heard: at}
}

// errors judges a counter's rise. covers is the time between its updates, if that may be longer than between readings.
func (d *Detector) errors(device, counter string, limit errorLimit, count uint64, at time.Time, covers time.Duration) {
	rise, seconds := d.deltas.Rise(device, counter, count, at)
	seconds = max(seconds, covers.Seconds())
	if rise <= limit.rate*seconds {
		return
	}
	key := troubleKey{limit.cause, device, counter}
	t := cmp.Or(d.troubles[key], &trouble{from: at.Add(-detector.Seconds(seconds))})
	d.troubles[key] = t
	if limit.rate > 0 {
		t.needed = 2 // one burst is no fault
	}
	t.heard, t.count, t.readings = at, t.count+rise, t.readings+1
	t.evidence = fmt.Sprintf("%s: %s rose by %s between %s and %s.", device, counter, wording.Number(t.count), wording.Clock(t.from), wording.Clock(at))
}

// Faults returns a verdict for each cause of trouble, in a fixed order.
func (d *Detector) Faults() (verdicts []model.Verdict) {
	const mostLines = 4
	for _, key := range slices.SortedFunc(maps.Keys(d.troubles), func(a, b troubleKey) int {
		return cmp.Or(cmp.Compare(a.cause, b.cause), cmp.Compare(a.device, b.device), cmp.Compare(a.detail, b.detail))
	}) {
		t := d.troubles[key]
		_, stillDown := d.troubles[troubleKey{cause: catalogue.RDMAPortDown, device: key.device}]
		if t.readings < t.needed || key.cause == catalogue.RDMAFlapped && stillDown {
			continue
		}
		if len(verdicts) == 0 || verdicts[len(verdicts)-1].Cause != key.cause {
			verdicts = append(verdicts, detector.Fault(key.cause, model.Info))
		}
		last := &verdicts[len(verdicts)-1]
		if !t.byDesign {
			last.Severity = model.Warning
		}
		if len(last.Evidence) < mostLines {
			last.Evidence = append(last.Evidence, t.evidence)
		}
	}
	return verdicts
}

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	for _, fault := range d.Faults() {
		verdicts.Add(model.LinkUnhealthy, fault)
	}
	watched := func(port model.RDMAPort) bool { return d.ports[model.CleanLabel(port.Name())].isOwn(&e.Links) }
	if e.Account.Part.Connected && len(e.Links.GPUs) == 0 && !slices.ContainsFunc(e.Links.Ports, watched) {
		verdicts.Uncovered(model.LinkUnhealthy, "no GPU or RDMA port of the engine's can be seen")
	} else {
		verdicts.Add(model.LinkUnhealthy, detector.Healthy())
	}
	for _, name := range slices.Sorted(maps.Keys(d.ports)) {
		if c := &d.ports[name].congestion; c.Raised {
			verdicts.Add(model.TransportDegraded, c.verdict(e))
			return
		}
	}
}
