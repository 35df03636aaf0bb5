package detect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// linkWatch raises link_unhealthy for the links that an engine uses.
type linkWatch struct {
	odometer odometer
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

// errorsLinger is how long after its last error a link is taken to have mended.
const errorsLinger = 10 * time.Minute

// errorLimit says at what rate, a second, a counter is trouble. At zero, any rise is.
type errorLimit struct {
	cause model.Cause
	rate  float64
}

var (
	// The link mends some errors by itself, and a few of those are normal.
	nvlinkLimits = map[model.NVLinkError]float64{
		model.NVLinkRecovery: 0, model.NVLinkRecoveryFailed: 0, model.NVLinkPacket: 0,
		model.NVLinkCRC: 10, model.NVLinkReplay: 10, model.NVLinkSymbol: 10, model.NVLinkDiscard: 10,
	}
	pcieReplayLimit = errorLimit{catalogue.PCIeErring, 10}
	// linkXIDs are those of NVLink, and 79, a GPU that has fallen off the bus.
	linkXIDs = []int{74, 79, 137, 144, 145, 146, 147, 148, 149, 150, 155}
)

func (e *engine) watchLinks() {
	w := &e.links
	if !e.usesNIXL() {
		*w = linkWatch{}
		return
	}
	if w.troubles == nil {
		w.troubles, w.gpus, w.ports = map[troubleKey]*trouble{}, map[string]*gpuBest{}, map[string]*portUse{}
	}
	for _, gpu := range e.Links.GPUs {
		w.watchGPU(gpu, &e.Links, e.speed.step.transfers > 0 || e.step != nil && e.step.finished > 0)
	}
	for _, port := range e.Links.Ports {
		e.watchPort(port)
	}
	w.odometer.forget(e.seen)
	maps.DeleteFunc(w.troubles, func(_ troubleKey, t *trouble) bool { return e.seen.Sub(t.heard) > errorsLinger })
	maps.DeleteFunc(w.gpus, func(_ string, g *gpuBest) bool { return e.seen.Sub(g.seen) > peerPatience })
	maps.DeleteFunc(w.ports, func(_ string, p *portUse) bool { return e.seen.Sub(p.seen) > errorsLinger })
}

func (w *linkWatch) watchGPU(gpu model.GPU, links *model.Links, busy bool) {
	at, name := links.GPUsAt, model.CleanLabel(gpu.UUID)
	best := cmp.Or(w.gpus[name], &gpuBest{})
	w.gpus[name], best.seen = best, at
	if working, _ := gpu.WorkingNVLinks(); len(gpu.Links) > 0 {
		// Some GPUs are sold with links off, or bridged in pairs, so none at all is no loss unless it had some.
		best.nvlinks = max(best.nvlinks, working)
		usual := max(best.nvlinks, links.MostNVLinks[gpu.Name]*min(1, working))
		w.condition(troubleKey{cause: catalogue.NVLinkLost, device: name}, working < usual, at, "%s has %d working NVLinks, of %d.", name, working, usual)
	}
	// A GPU that is not in use may give up lanes.
	if width, most := gpu.PCIeLink.Width, gpu.PCIeMax.Width; width > 0 && most > 0 && (busy || width == most) {
		key := troubleKey{cause: catalogue.PCIeNarrowed, device: name}
		best.lanes = max(best.lanes, width, links.MostLanes[gpu.Name])
		// Some servers and clouds give every GPU fewer lanes than it has.
		if w.condition(key, width < most, at, "%s runs on %d of its %d PCIe lanes.", name, width, most); width < most {
			w.troubles[key].byDesign = width == best.lanes
		}
	}
	var covers time.Duration
	if gpu.Source == model.SourceDCGMExporter {
		covers = model.ExporterRefresh
	}
	for kind, count := range gpu.NVLinkErrors {
		if rate, judged := nvlinkLimits[kind]; judged {
			w.errors(name, "NVLink "+string(kind)+" errors", errorLimit{catalogue.NVLinkErring, rate}, count, at, covers)
		}
	}
	if gpu.PCIeReplays != nil {
		w.errors(name, "PCIe replays", pcieReplayLimit, *gpu.PCIeReplays, at, covers)
	}
	for _, xid := range linkXIDs {
		if gpu.XIDs != nil {
			w.errors(name, fmt.Sprint("its count of XID ", xid), errorLimit{cause: catalogue.GPUError}, gpu.XIDs[xid], at, covers)
		}
	}
}

func (e *engine) watchPort(port model.RDMAPort) {
	w, at, name := &e.links, e.Links.PortsAt, model.CleanLabel(port.Name())
	use := cmp.Or(w.ports[name], &portUse{})
	w.ports[name], use.seen, w.odometer.repeated = use, at, false
	received, _ := w.odometer.carried(name, port.Traffic, false, at)
	sent, _ := w.odometer.carried(name, port.Traffic, true, at)
	// Where the engine's devices are not known, a port is its own once it has been busy under RDMA transfers.
	use.carriedKV = use.carriedKV || received+sent > 0 && e.route.leaning == model.PathRDMA
	// UCX opens every port, also those that have never had a cable.
	lifetime := port.Traffic.ReceiveBytes
	use.wasUp = use.wasUp || port.State == model.RDMAActive || lifetime != nil && *lifetime > 0
	if !e.usesPort(use) {
		return
	}

	if port.State != "" {
		w.condition(troubleKey{cause: catalogue.RDMAPortDown, device: name}, port.State != model.RDMAActive, at,
			"%s is %s.", name, model.CleanLabel(port.State+" (physically "+cmp.Or(port.PhysicalState, "unknown")+")"))
	}
	for _, counter := range model.RDMACounters {
		if count, read := port.Counters[counter.Name]; read && counter.Class == model.RDMALinkError {
			w.errors(name, counter.Name+" ("+counter.Meaning+")", rdmaLimit(counter), count, at, 0)
		}
	}
	use.congestion.observe(&w.odometer, port, received, sent, at, e.speed.step.transfers > 0)
}

func (e *engine) usesPort(use *portUse) bool {
	return use != nil && (e.Links.Named || use.wasUp && (e.Links.Tied || use.carriedKV))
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
		return errorLimit{catalogue.RDMAErring, 10}
	}
}

func (w *linkWatch) condition(key troubleKey, holds bool, at time.Time, format string, args ...any) {
	if !holds {
		delete(w.troubles, key)
		return
	}
	w.troubles[key] = &trouble{evidence: fmt.Sprintf(format, args...), heard: at}
}

// errors judges a counter's rise. covers is the time between its updates, if that may be longer than between readings.
func (w *linkWatch) errors(device, counter string, limit errorLimit, count uint64, at time.Time, covers time.Duration) {
	rise, seconds := w.odometer.rise(device, counter, count, at)
	seconds = max(seconds, covers.Seconds())
	if rise <= limit.rate*seconds {
		return
	}
	key := troubleKey{limit.cause, device, counter}
	t := cmp.Or(w.troubles[key], &trouble{from: at.Add(-time.Duration(seconds * float64(time.Second)))})
	if w.troubles[key] = t; limit.rate > 0 {
		t.needed = 2 // one burst is no fault
	}
	t.heard, t.count, t.readings = at, t.count+rise, t.readings+1
	t.evidence = fmt.Sprintf("%s: %s rose by %s between %s and %s.", device, counter, wording.Number(t.count), wording.Clock(t.from), wording.Clock(at))
}

// byCause returns the evidence of the raised troubles, in a fixed order.
func (w *linkWatch) byCause() (verdicts []model.Verdict) {
	const mostLines = 4
	for _, key := range slices.SortedFunc(maps.Keys(w.troubles), func(a, b troubleKey) int {
		return cmp.Or(cmp.Compare(a.cause, b.cause), cmp.Compare(a.device, b.device), cmp.Compare(a.detail, b.detail))
	}) {
		t := w.troubles[key]
		_, stillDown := w.troubles[troubleKey{cause: catalogue.RDMAPortDown, device: key.device}]
		if t.readings < t.needed || key.cause == catalogue.RDMAFlapped && stillDown {
			continue
		}
		if len(verdicts) == 0 || verdicts[len(verdicts)-1].Cause != key.cause {
			verdicts = append(verdicts, model.Verdict{Kind: model.LinkUnhealthy, Judgement: model.Faulty, Cause: key.cause, Severity: model.Info})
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

func (e *engine) linkVerdict() model.Verdict {
	verdict := model.Verdict{Kind: model.LinkUnhealthy, Judgement: model.Healthy, Causes: e.links.byCause()}
	watched := func(port model.RDMAPort) bool { return e.usesPort(e.links.ports[model.CleanLabel(port.Name())]) }
	switch {
	case len(verdict.Causes) > 0:
		verdict.Judgement = model.Faulty
	case e.usesNIXL() && len(e.Links.GPUs) == 0 && !slices.ContainsFunc(e.Links.Ports, watched):
		verdict.Judgement, verdict.Missing = model.Blind, "no GPU or RDMA port of the engine's can be seen"
	}
	return verdict
}

// citingLinks adds to a fault the trouble that the engine's links have had meanwhile.
func (e *engine) citingLinks(verdict model.Verdict) model.Verdict {
	// Settings that do not fit fail on any link.
	if verdict.Judgement != model.Faulty || catalogue.NatureOf(verdict.Kind, verdict.Cause) == catalogue.Certain || verdict.Cause == catalogue.DescriptorsInflated {
		return verdict
	}
	for _, trouble := range e.links.byCause() {
		if trouble.Severity != model.Info {
			verdict.Evidence = append(slices.Clip(verdict.Evidence), fmt.Sprintf("Meanwhile a link has trouble (%s). %s", trouble.Cause, trouble.Evidence[0]))
		}
	}
	return verdict
}
