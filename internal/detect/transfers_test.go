package detect_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	tokenBytes = 100_000
	gigabyte   = 1e9
)

// wire is a decode whose transfers show in its metrics and, if traced, in a trace of each rank.
type wire struct {
	*node
	d      *launched
	random *rand.Rand
	// step is how long the engine's steps take; regions is its descriptors for a block.
	step    time.Duration
	regions uint64
	// speeds are in bytes a second, by agent.
	speeds              map[string]float64
	minTokens, perRound int
	traced              bool
	flows               map[string]*model.Flow
	beforeLook          func()
}

func newWire(t *testing.T, traced bool) *wire {
	w := &wire{
		node: newNode(t), random: rand.New(rand.NewPCG(1, 2)), step: 20 * time.Millisecond, regions: 2, minTokens: 2000, perRound: 5,
		speeds: map[string]float64{"a": 20 * gigabyte, "b": 20 * gigabyte, "c": 20 * gigabyte}, traced: traced,
	}
	w.d = w.launch("d", routable+consumer+" -tp 2").listen("10.0.0.7:5600")
	w.restart()
	return w
}

func (w *wire) restart() {
	w.d.PID++
	w.d.serve()
	w.flows = map[string]*model.Flow{}
	w.idle(1)
}

func (w *wire) flow(agent string) *model.Flow {
	if w.flows[agent] == nil {
		w.flows[agent] = &model.Flow{Agent: agent, Operation: model.Read}
	}
	return w.flows[agent]
}

func (w *wire) observe(series model.Series, times, value float64) {
	h := w.d.Metrics.Value.Histograms[series]
	h.Count, h.Sum = h.Count+times, h.Sum+times*value
	w.d.Metrics.Value.Histograms[series] = h
}

func (w *wire) transfer(agent string) {
	tokens := uint64(w.minTokens + w.random.IntN(2*w.minTokens))
	blocks := (tokens + 15) / 16
	bytes := blocks * 16 * tokenBytes
	took := time.Duration(float64(bytes)/w.speeds[agent]*float64(time.Second)) + time.Duration(w.random.Int64N(int64(w.step)))
	one := model.Flow{Transfers: 1, Bytes: bytes, Descriptors: blocks * w.regions, Merged: 1 + w.random.Uint64N(blocks*w.regions), Time: took}
	one.BySize[model.SizeClassOf(bytes)] = model.SizeClass{Transfers: 1, Bytes: bytes, Time: took}
	w.flow(agent).Add(one, model.Flow{})

	const ranks = 2
	w.observe(model.TransferBytes, ranks, float64(bytes))
	w.observe(model.TransferSeconds, ranks, took.Seconds())
	w.observe(model.TransferDescriptors, ranks, float64(one.Merged))
	w.observe(model.TokenGapSeconds, 100, w.step.Seconds())
	w.observe(model.FirstTokenSeconds, 1, took.Seconds())
	for _, series := range []model.Series{model.PromptTokens, model.ExternalTokens, model.PromisedTokens} {
		w.d.Metrics.Value.Counters[series] += float64(tokens)
	}
}

func (w *wire) idle(rounds int) *node {
	for range rounds {
		var flows []model.Flow
		for _, flow := range w.flows {
			if flow.Open > 0 {
				flow.OldestOpen += interval
			}
			flows = append(flows, *flow)
		}
		if w.traced {
			w.d.Trace = model.Reading[[]model.Trace]{Time: w.now.Add(interval), Value: []model.Trace{{PID: w.d.PID, Flows: flows}, {PID: w.d.PID + 1000, Flows: flows}}}
		}
		if w.beforeLook != nil {
			w.beforeLook()
		}
		w.look(1)
	}
	return w.node
}

func (w *wire) run(rounds int) *node {
	for range rounds {
		for _, agent := range []string{"a", "b", "c"} {
			for i := 0; i < w.perRound && w.speeds[agent] > 0; i++ {
				w.transfer(agent)
			}
		}
		w.idle(1)
	}
	return w.node
}

func (w *wire) wantNothingRaised() {
	w.t.Helper()
	if w.raised > 0 {
		w.t.Fatalf("%d findings were raised; now active: %+v", w.raised, w.status.Findings)
	}
}

func eachWay(t *testing.T, test func(t *testing.T, w *wire)) {
	t.Run("traced", func(t *testing.T) { test(t, newWire(t, true)) })
	t.Run("from metrics", func(t *testing.T) { test(t, newWire(t, false)) })
}

func TestSizesLoadAndLongStepsAreNoSlowLink(t *testing.T) {
	eachWay(t, func(_ *testing.T, w *wire) {
		for range 300 {
			w.minTokens, w.perRound = 20<<w.random.IntN(11), 1<<w.random.IntN(6)
			w.step = time.Duration(5<<w.random.IntN(8)) * time.Millisecond
			w.run(1 + w.random.IntN(10))
		}
		w.wantNothingRaised()
	})
}

func TestSpeedFallsAndRecovers(t *testing.T) {
	eachWay(t, func(_ *testing.T, w *wire) {
		w.run(20).want()
		w.speeds = map[string]float64{"a": gigabyte, "b": gigabyte, "c": gigabyte}
		w.run(2).want()
		w.run(30).want("d speed_fell warning").says("Before, they took at most")
		w.idle(100).want("d speed_fell warning")
		w.speeds = map[string]float64{"a": 20 * gigabyte, "b": 20 * gigabyte, "c": 20 * gigabyte}
		w.run(4).want()
	})
}

func TestSlowPeerIsNamedByItsEngineID(t *testing.T) {
	w := newWire(t, true)
	w.d.PeerOf = map[string]string{"b": "prefill-b"}
	w.speeds["b"] = gigabyte
	w.run(10).want("d slow_peer warning").says("with prefill-b take")

	w.speeds["b"] = 0 // the router drops it
	w.run(70).want()
}

func TestPeerOnASlowerButAmpleLinkIsNoFault(t *testing.T) {
	w := newWire(t, true)
	w.speeds["a"], w.speeds["c"] = 400*gigabyte, 400*gigabyte
	w.run(50)
	w.wantNothingRaised()
}

func TestOneTransferHangsAmongMany(t *testing.T) {
	w := newWire(t, true)
	w.run(2)
	w.flow("b").Open = 1
	w.run(5).want()
	w.run(1).want("d transfer_hung warning").says("open with b, the oldest for 30 s")
	w.flow("b").Open, w.flow("b").OldestOpen = 0, 0
	w.run(1).want()
}

func TestAllTransfersHang(t *testing.T) {
	wait := func(w *wire, running, deferred float64) {
		m := w.d.Metrics.Value
		m.Gauges[model.RunningRequests], m.Gauges[model.WaitingRequests], m.Gauges[model.DeferredRequests] = running, deferred, deferred
	}
	ask := func(w *wire) { w.d.Metrics.Value.Counters[model.PromisedTokens] += 5000 }

	t.Run("seen in the waiting gauge", func(t *testing.T) {
		w := newWire(t, false)
		w.run(2)
		ask(w)
		wait(w, 3, 9)
		w.idle(6).want()
		w.idle(1).want("d transfer_hung critical").says("9 requests waiting")
		wait(w, 3, 0)
		w.run(1).want()
	})
	t.Run("a trickle does not end it, and the backlog's turn does", func(t *testing.T) {
		w := newWire(t, false)
		w.run(2)
		ask(w)
		wait(w, 3, 200)
		w.idle(7).want("d transfer_hung critical")
		for range 10 {
			w.transfer("a")
			w.idle(1).want("d transfer_hung critical")
		}
		w.says("190 requests from that time still wait")
		for range 190 {
			w.transfer("a")
		}
		w.idle(1).want()
	})
	t.Run("seen in the workers' memory", func(t *testing.T) {
		w := newWire(t, false)
		w.d.State = model.Reading[[]model.RankState]{Time: epoch, Value: []model.RankState{{Rank: "0", Details: &model.ConnectorDetails{Receiving: new(2)}}}}
		wait(w, 0, 2)
		w.run(10).want()
		w.idle(7).want("d transfer_hung warning")
	})
	t.Run("not requests that have their KV and wait for a turn", func(t *testing.T) {
		w := newWire(t, false)
		wait(w, 1, 9)
		w.run(1)
		for range 50 {
			w.d.Metrics.Value.Counters[model.GeneratedTokens] += 100
			w.idle(1).want()
		}
	})
	t.Run("not requests that wait for a grammar", func(t *testing.T) {
		w := newWire(t, false)
		w.run(1)
		w.idle(1)
		wait(w, 0, 9)
		w.idle(50).want()
	})
}

func TestPeerDies(t *testing.T) {
	w := newWire(t, true)
	w.run(2)
	w.speeds["b"], w.flow("b").Failures = 0, 2
	w.run(3).want("d peer_disconnected info").says("4 transfers with b failed")
	w.run(12).want()

	w.speeds["c"] = 0
	for range 4 {
		w.flow("c").Failures += 3
		w.run(1)
	}
	w.want("d peer_disconnected warning")
	w.speeds["c"] = 20 * gigabyte
	w.run(1).want()
}

func TestDescriptorsAcrossARestart(t *testing.T) {
	w := newWire(t, true)
	w.run(5)
	w.minTokens = 10 // mostly partial blocks, and so more descriptors for each token
	w.restart()
	w.run(5).want()

	w.minTokens = 2000
	w.restart()
	w.run(5).want()
	w.regions = 5
	w.restart()
	w.run(5).want("d descriptors_inflated warning").says("needs 313 descriptors for 1,000 tokens, before merging; it needed 125")
	w.restart()
	w.run(5).want("d descriptors_inflated warning")
	w.regions = 2
	w.restart()
	w.run(5).want()
}

func TestDescriptorsAreNotSetAgainstTheTokensOfOtherTransfers(t *testing.T) {
	// unreported makes transfers that the trace has and the metrics lack.
	unreported := func(w *wire, rounds int) {
		metrics := &w.d.Metrics.Value
		counters, histograms := maps.Clone(metrics.Counters), maps.Clone(metrics.Histograms)
		w.beforeLook = func() { metrics.Counters, metrics.Histograms = maps.Clone(counters), maps.Clone(histograms) }
		w.run(rounds)
		w.beforeLook = nil
	}
	untraced := func(w *wire, rounds int) {
		flows := w.flows
		w.flows = map[string]*model.Flow{}
		for range rounds * w.perRound * len(w.speeds) {
			w.transfer("a")
		}
		w.flows = flows
		w.idle(1)
	}
	usual := func(w *wire, rounds int) { w.run(rounds) }
	for name, miss := range map[string]struct{ before, after func(*wire, int) }{
		"the metrics lag after the restart": {usual, unreported},
		"the probes came late before it":    {untraced, usual},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWire(t, true)
			miss.before(w, 10)
			w.run(5)
			w.restart()
			w.run(1)
			miss.after(w, 10)
			w.run(5)
			w.wantNothingRaised()
		})
	}
}

func TestDescriptorsWithoutMetricsGoByBytes(t *testing.T) {
	w := newWire(t, true)
	headless := func() { w.d.serving, w.d.Metrics.Failure = false, model.Failf(model.ReasonNoHTTP, "headless") }
	headless()
	w.run(5)
	w.regions = 8
	w.d.PID++
	w.flows = map[string]*model.Flow{}
	w.run(5).want("d descriptors_inflated warning").says("a descriptor carries 200,000 bytes")
}

func TestPostingALongListTakesMostOfTheTime(t *testing.T) {
	for _, test := range []struct {
		descriptors, postSeconds float64
		want                     []string
	}{
		{100_000, 0.057, []string{"d descriptors_inflated warning"}},
		{100_000, 0.02, nil},
		{500, 0.09, nil}, // TCP may block in the post
	} {
		w := newWire(t, false)
		for range 4 {
			w.observe(model.TransferDescriptors, 20, test.descriptors)
			w.observe(model.PostSeconds, 20, test.postSeconds)
			w.observe(model.TransferSeconds, 20, 0.1)
			w.idle(1)
		}
		w.want(test.want...)
	}
}

func TestFlowsAddUpOverRanksAndRestartsAndStayBounded(t *testing.T) {
	w := newWire(t, true)
	transfers := func() string {
		counts := map[string]uint64{}
		for _, flow := range w.status.Engines[0].Flows {
			counts[flow.Peer] = flow.Transfers
		}
		return fmt.Sprint(counts)
	}
	w.run(1)
	w.d.PeerOf = map[string]string{"a": "prefill", "b": "prefill"}
	w.run(1)
	w.d.PeerOf = nil // vLLM has dropped the peer
	w.run(1)
	if got, want := transfers(), "map[c:30 prefill:60]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	w.restart()
	w.speeds["a"], w.speeds["b"] = 0, 0
	w.run(721)
	if got, want := transfers(), "map[c:7240]"; got != want {
		t.Errorf("an hour later: got %s, want %s", got, want)
	}

	for i := range 1000 {
		w.flow(fmt.Sprint(i)).Transfers = 1
	}
	w.idle(1)
	var all uint64
	for _, flow := range w.status.Engines[0].Flows {
		all += flow.Transfers
	}
	if peers := len(w.status.Engines[0].Flows); peers > 257 || all != 7240+2000 {
		t.Errorf("%d transfers with %d peers; want 9240 with at most 257", all, peers)
	}
}

func TestWhatOnlyALostTraceShowedDoesNotStayForEver(t *testing.T) {
	w := newWire(t, true)
	w.speeds["b"] = gigabyte
	w.run(10).want("d slow_peer warning")
	w.traced, w.d.Trace.Failure = false, model.Failf(model.ReasonDenied, "denied")
	w.run(10).want("d slow_peer warning")
	w.run(60).want()
}

func TestMoreRanksAreNoInflation(t *testing.T) {
	w := newWire(t, true)
	w.d.serving, w.d.Metrics.Failure = false, model.Failf(model.ReasonNoHTTP, "headless")
	w.run(5)
	w.regions, w.flows = 8, map[string]*model.Flow{}
	w.beforeLook = func() {
		flows := w.d.Trace.Value[0].Flows
		w.d.Trace.Value = nil
		for pid := range 8 {
			w.d.Trace.Value = append(w.d.Trace.Value, model.Trace{PID: pid, Flows: flows})
		}
	}
	w.run(5).want()
}

func TestAWorkerThatEndsStaysInTheSumsUntilAllHave(t *testing.T) {
	w := newWire(t, true)
	w.run(1)
	w.beforeLook = func() { w.d.Trace.Value = w.d.Trace.Value[:1] }
	w.run(2)
	if departed := w.status.Engines[0].Departed; len(departed) != 1 || departed[0].PID != w.d.PID+1000 {
		t.Errorf("departed: %+v", departed)
	}
	w.restart()
	if departed := w.status.Engines[0].Departed; len(departed) != 0 {
		t.Errorf("after a restart: %+v", departed)
	}
}
