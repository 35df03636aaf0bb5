package metrics

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
)

func TestTheWorstNodeStaysUnderTheCap(t *testing.T) {
	runtime := count(gather(t, WithRuntime(sink{})))
	// Each term is tried where it outweighs the others, so that none hides in another's margin.
	for _, size := range []Size{
		{},
		{Engines: 4, Ranks: 4},
		{Engines: 1, Ranks: 500},
		{Engines: 2, Ranks: 2, Flows: 2000},
		{GPUs: 64, XIDs: 128},
		{Ports: 64},
		{Engines: 16, Ranks: 16, Flows: 320, GPUs: 8, XIDs: 8, Ports: 8},
	} {
		got := runtime + count(scrape(t, worstStatus(size)))
		if limit := size.Cap(); got > limit || got < limit*3/4-NodeSeries {
			t.Errorf("%+v has %d series, and its cap is %d", size, got, limit)
		}
	}
}

func count(page string) (series int) {
	for line := range strings.Lines(page) {
		if line[0] != '#' {
			series++
		}
	}
	return series
}

// worstStatus has every metric, with each label at all its values.
func worstStatus(size Size) *model.Status {
	worst := &model.Status{Time: time.Now()}
	worst.Sources = map[string]*model.Failure{
		model.SourceDiscovery: nil, model.SourceKubernetes: nil, model.SourceNVML: nil, model.SourceDCGM: nil, model.SourceRDMA: nil,
	}
	worst.Costs = costsOf(worst.Sources)
	worst.GPUs.Time, worst.Ports.Time = worst.Time, worst.Time
	for i := range size.GPUs {
		worst.GPUs.Value = append(worst.GPUs.Value, worstGPU(i, size.XIDs/size.GPUs))
	}
	for i := range size.Ports {
		worst.Ports.Value = append(worst.Ports.Value, worstPort(i))
	}
	for i := range size.Engines {
		a := worstEngine(size.Ranks/size.Engines, size.Flows/size.Engines)
		a.Engine.Name = fmt.Sprint("engine-", i)
		a.Engine.Costs = costsOf(a.Engine.Sources())
		a.Engine.Links = model.Links{GPUs: worst.GPUs.Value, Ports: worst.Ports.Value, Tied: true}
		worst.Engines = append(worst.Engines, a)
		for _, kind := range catalogue.Entries {
			for n, cause := range kind.Causes {
				if n == 0 || kind.Kind.PerCause() {
					worst.Findings = append(worst.Findings, model.Finding{Engine: a.Engine.Name, Kind: kind.Kind, Cause: cause.Cause})
				}
			}
		}
	}
	return worst
}

func costsOf(sources map[string]*model.Failure) map[string]model.Cost {
	costs := map[string]model.Cost{}
	for name := range sources {
		costs[name] = model.Cost{}
	}
	return costs
}

func worstEngine(ranks, flows int) model.Assessment {
	// The bounds of the collectors: a page's buckets, and the probes' buckets, transports, drops and statuses.
	const pageBuckets, tracedBuckets, transports, drops, statuses = 64, 16, 5, 9, 13
	a, other := status().Engines[0], status().Engines[1].Engine
	e := &a.Engine
	e.Job, e.State = other.Job, model.Reading[[]model.RankState]{Time: other.State.Time}
	for rank := range ranks {
		e.State.Value = append(e.State.Value, model.RankState{Rank: fmt.Sprint(rank), Details: other.State.Value[0].Details})
		if rank%2 == 1 {
			e.State.Value[rank].Queues = fullQueues()
		}
	}
	a.Holdings = make([]model.Holding, ranks)
	for series := range e.Metrics.Value.Histograms {
		e.Metrics.Value.Histograms[series] = withBuckets(pageBuckets)
	}
	e.Trace.Value = []model.Trace{{
		Durations: withBuckets(tracedBuckets), Descriptors: withBuckets(tracedBuckets), Handshakes: 1, HandshakeTime: time.Second,
		Transports: labels[model.Transport, uint64](transports), Dropped: labels[string, uint64](drops), Errors: labels[string, uint64](statuses),
	}}
	a.Route.Carried, a.Verdicts = labels[model.Path, float64](5), nil
	for _, kind := range catalogue.Entries {
		a.Verdicts = append(a.Verdicts, model.Verdict{Kind: kind.Kind})
	}
	judged := judgePeers(flows)
	a.Flows, a.Log.Failures = judged.Flows, judged.Log.Failures
	return a
}

// judgePeers leaves it to the detectors to bound the flows, and the peers that a log names.
func judgePeers(flows int) model.Assessment {
	now := time.Now()
	var trace model.Trace
	for i := range flows {
		operation := []model.Operation{model.Read, model.Write}[i%2]
		trace.Flows = append(trace.Flows, model.Flow{Agent: fmt.Sprint("peer-", i), Operation: operation, Transfers: 1})
	}
	var batch model.LogBatch
	for peer := range 100 {
		for _, kind := range catalogue.Entries {
			for _, cause := range kind.Causes {
				event := model.LogEvent{Kind: kind.Kind, Cause: cause.Cause, Count: 1}
				event.Peer.EngineID = fmt.Sprint("peer-", peer)
				batch.Events = append(batch.Events, event)
			}
		}
	}
	judged, _ := detect.New().Next(model.Snapshot{Time: now, Engines: []model.Engine{{
		Trace: model.Reading[[]model.Trace]{Time: now, Value: []model.Trace{trace}},
		Log:   model.Reading[[]model.LogBatch]{Time: now, Value: []model.LogBatch{batch}},
	}}})
	return judged.Engines[0]
}

func worstGPU(index, xids int) model.GPU {
	const kindsOfError = 7
	traffic := model.Traffic{TransmitBytes: new(uint64(1)), ReceiveBytes: new(uint64(1)), TransmitRate: new(1.0), ReceiveRate: new(1.0)}
	link := model.PCIeLink{Generation: 5, Width: 16}
	gpu := model.GPU{
		UUID: fmt.Sprint("GPU-", index), Links: []model.NVLink{{State: model.NVLinkActive, Rate: 1}}, NVLink: traffic, PCIe: traffic,
		NVLinkErrors: labels[model.NVLinkError, uint64](kindsOfError), PCIeReplays: new(uint64(1)), PCIeLink: link, PCIeMax: link, XIDs: map[int]uint64{},
	}
	for code := range xids {
		gpu.XIDs[code] = 1
	}
	return gpu
}

// worstPort has the counters of every driver, all of them full.
func worstPort(index int) model.RDMAPort {
	port := status().Ports.Value[0]
	port.Device, port.Saturated = fmt.Sprint("mlx5_", index), nil
	port.Unreadable = []string{"state", "phys_state", "rate", "link_layer", "port_xmit_data", "port_rcv_data"}
	for _, counter := range model.RDMACounters {
		port.Counters[counter.Name], port.Saturated = 1, append(port.Saturated, counter.Name)
	}
	return port
}

func withBuckets(n int) (h model.Histogram) {
	for i := range n {
		h.Buckets = append(h.Buckets, model.Bucket{Bound: float64(i + 1)})
	}
	return h
}

func labels[Label ~string, Value uint64 | float64](n int) map[Label]Value {
	values := map[Label]Value{}
	for i := range n {
		values[Label(fmt.Sprint(i))] = 1
	}
	return values
}
