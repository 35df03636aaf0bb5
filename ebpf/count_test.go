package ebpf

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestCountsAreExact(t *testing.T) {
	eachMethod(t, func(t *testing.T, m method) { testExact(t, ebpftest.Options{}, Options{}, m) })
	t.Run("return probes", func(t *testing.T) {
		ebpftest.NeedRoot(t)
		m, _ := bestMethod()
		testExact(t, ebpftest.Options{}, Options{ReturnProbes: true}, m)
	})
}

func TestRealNIXL(t *testing.T) {
	nixl := ebpftest.Options{Folder: ebpftest.Build(t, ebpftest.Real)}
	eachMethod(t, func(t *testing.T, m method) {
		testExact(t, nixl, Options{}, m)
		t.Run("return probes", func(t *testing.T) { testExact(t, nixl, Options{ReturnProbes: true}, m) })
	})
	for tls, want := range map[string]model.Transport{"tcp": model.TransportTCP, "tcp,sm": model.TransportSharedMemory} {
		t.Run(tls, func(t *testing.T) {
			nixl.Env = []string{"UCX_TLS=" + tls}
			testTransport(t, ebpftest.Start(t, nixl), transfers{Descriptors: 100, Size: 64 << 10}, want)
		})
	}
}

// testExact makes over 100,000 transfers in two traced processes, beside one that is not traced.
func testExact(t *testing.T, process ebpftest.Options, options Options, m method) {
	first, second, bystander := ebpftest.Start(t, process), ebpftest.Start(t, process), ebpftest.Start(t, process)
	// Its handshake is long past when the probes come.
	first.Transfer(transfers{Peer: "a"})
	r := newRig(t, options, second, first).use(m)
	r.all()

	work := map[*ebpftest.Process][]transfers{
		first: {
			{Peer: "a", Count: 50_000, Threads: 4, Descriptors: 7, Size: 64, Adjacent: 4},
			{Peer: "a", Operation: model.Write, Count: 100, Descriptors: 200, Adjacent: 200},
			{Peer: "b", Count: 2, Descriptors: 100_003, Size: 8},
		},
		second: {
			{Peer: "a", Operation: model.Write, Count: 50_000, Threads: 3, Batch: 5, Size: 100},
			{Peer: "c", Call: ebpftest.Create, Count: 100, Descriptors: 33, Adjacent: 3},
		},
		bystander: {{Peer: "a", Count: 1000}},
	}
	var working sync.WaitGroup
	for p, jobs := range work {
		working.Go(func() {
			for _, job := range jobs {
				if answer := p.Try(job); !strings.HasPrefix(answer, "ok") {
					t.Errorf("%+v: %s", job, answer)
				}
			}
		})
	}
	for range 20 {
		r.all()
	}
	working.Wait()

	traces := r.all()
	if len(traces) != 2 || traces[0].PID > traces[1].PID {
		t.Fatalf("got %+v, want two traces sorted by PID", traces)
	}
	for _, trace := range traces {
		var want []model.Flow
		var n, descriptors float64
		for _, job := range work[map[int]*ebpftest.Process{first.PID: first, second.PID: second}[trace.PID]] {
			want = append(want, flow(job))
			n, descriptors = n+float64(job.Count), descriptors+float64(flow(job).Descriptors)
		}
		expect(t, trace, nil, want...)
		equal(t, "unknown", trace.Unknown, nil)
		equal(t, "histograms", []float64{trace.Durations.Count, trace.Descriptors.Count, trace.Descriptors.Sum}, []float64{n, n, descriptors})
		for _, f := range trace.Flows {
			if f.PostTime <= 0 || f.PostTime > f.Time {
				t.Errorf("%s: posting took %v of %v", f.Agent, f.PostTime, f.Time)
			}
		}
	}
}

func TestSizesFallIntoTheirClasses(t *testing.T) {
	p, r := traced(t, Options{})
	var want []model.Flow
	for i, x := range []transfers{
		{Size: 64 << 10}, {Size: 64<<10 + 1}, {Size: 1 << 30}, {Size: 1<<30 + 1},
		{Descriptors: 16}, {Descriptors: 17}, {Descriptors: 1024}, {Descriptors: 1025},
		{Descriptors: 600_001, Size: 1 << 20}, {Descriptors: 9, Adjacent: 2, Call: ebpftest.MakeFromSpans},
	} {
		x.Peer = fmt.Sprint("peer", i)
		p.Transfer(x)
		want = append(want, flow(x))
	}
	trace := r.one()
	expect(t, trace, nil, want...)
	for bound, above := range map[float64]float64{16: 4, 32: 3, 1024: 2, 2048: 1, 524288: 1} {
		equal(t, fmt.Sprint("transfers above ", bound), trace.Descriptors.Above(bound), above)
	}
}

func TestTransferIsOpenUntilItEnds(t *testing.T) {
	p, r := traced(t, Options{})
	p.Transfer(transfers{Outcome: ebpftest.Hang})
	first := r.one().Flows[0]
	p.Transfer(transfers{Outcome: ebpftest.Hang, Count: 199})
	trace := r.one()
	expect(t, trace, nil, model.Flow{Agent: "peer", Operation: model.Read, Open: 200})
	if first.OldestOpen <= 0 || trace.Flows[0].OldestOpen <= first.OldestOpen {
		t.Errorf("the oldest was %v old, and later %v", first.OldestOpen, trace.Flows[0].OldestOpen)
	}
	p.Finish(ebpftest.Succeed)
	expect(t, r.one(), nil, flow(transfers{Count: 200}))
}

func TestTransferUnderWayAtAttachIsNotCounted(t *testing.T) {
	for _, options := range []Options{{}, {ReturnProbes: true}} {
		for _, outcome := range []ebpftest.Outcome{ebpftest.Succeed, ebpftest.Fail} {
			p := ebpftest.Start(t, ebpftest.Options{})
			p.Transfer(transfers{Outcome: ebpftest.Hang})
			r := newRig(t, options, p)
			r.one()
			p.Transfer(transfers{})
			p.Finish(outcome)
			expect(t, r.one(), nil, flow(transfers{}))
		}
	}
}

func TestSilenceIsFailureOnlyFromACallerThatAsksForTelemetry(t *testing.T) {
	p, r := traced(t, Options{})
	p.Transfer(transfers{Outcome: ebpftest.Silent, Count: 3})
	trace := r.one()
	expect(t, trace, counts{"unconfirmed": 3}, model.Flow{Agent: "peer", Operation: model.Read})
	mentions(t, trace.Unknown, "getXferTelemetry")

	p.Transfer(transfers{})
	p.Transfer(transfers{Outcome: ebpftest.Disconnect, Count: 2})
	want := flow(transfers{})
	want.Failures = 2
	trace = r.one()
	expect(t, trace, counts{"unconfirmed": 3}, want)
	equal(t, "unknown", trace.Unknown, nil)
	equal(t, "errors", trace.Errors, nil)
}

func TestReturnProbesSeeStatusesAndHandshakes(t *testing.T) {
	p, r := traced(t, Options{ReturnProbes: true})
	for _, outcome := range []ebpftest.Outcome{
		ebpftest.Fail, ebpftest.Disconnect, ebpftest.Vanish, ebpftest.Refuse, ebpftest.Silent, ebpftest.Vanish,
	} {
		p.Transfer(transfers{Outcome: outcome, Polls: 3})
	}
	equal(t, "handshake", p.Try(transfers{Peer: "unreachable"}), "caught status -3")

	want := flow(transfers{})
	want.Failures, want.Disconnects = 4, 2
	trace := r.one()
	expect(t, trace, nil, want)
	equal(t, "errors", trace.Errors, counts{"backend": 2, "remote_disconnect": 1, "not_found": 3})
	equal(t, "handshakes", []uint64{trace.Handshakes, trace.FailedHandshakes}, []uint64{1, 1})
	if trace.HandshakeTime <= 0 {
		t.Error("the handshake took no time")
	}
}

func TestPeersAreCappedAndForgotten(t *testing.T) {
	p, r := traced(t, Options{})
	p.Transfer(transfers{Peer: "hung", Outcome: ebpftest.Hang})
	for i := range 258 {
		p.Transfer(transfers{Peer: fmt.Sprint("peer", i)})
	}
	trace := r.one()
	equal(t, "flows", len(trace.Flows), 257)
	hung, others := model.Flow{Agent: "hung", Operation: model.Read, Open: 1}, flow(transfers{Peer: model.OtherPeers, Count: 3})
	equal(t, "the first flows", trace.Flows[:2], []model.Flow{hung, others})

	r.tracer.forgetWhenFull = 0
	expect(t, r.one(), counts{"peer_name": 3}, hung, others)
	p.Transfer(transfers{Peer: "peer0"})
	expect(t, r.one(), counts{"peer_name": 3}, hung, others, flow(transfers{Peer: "peer0"}))
	r.tracer.forgetAfter = 0
	expect(t, r.one(), counts{"peer_name": 3}, hung, others)
}

func TestOddNamesStayApartAndPrintable(t *testing.T) {
	p, r := traced(t, Options{})
	longest := strings.Repeat("x", 64)
	for _, name := range []string{"\x1b[2J\xff", model.OtherPeers, longest + "y", longest} {
		p.Transfer(transfers{Peer: name})
	}
	var want []model.Flow
	for _, name := range []string{`"\x1b[2J\xff"`, `"other"`, model.OtherPeers, longest} {
		want = append(want, flow(transfers{Peer: name}))
	}
	expect(t, r.one(), counts{"peer_name": 1}, want...)
}

func TestWhatDoesNotFitIsCounted(t *testing.T) {
	p, r := traced(t, Options{})
	p.Transfer(transfers{Outcome: ebpftest.Hang, Count: 4100})
	p.Finish(ebpftest.Succeed)
	p.Transfer(transfers{Descriptors: 2<<20 + 1})
	expect(t, r.one(), counts{"table_full": 4, "long_list": 1}, flow(transfers{Count: 4096}))
}

func TestTheUnknownIsReportedNotGuessed(t *testing.T) {
	run := func(variant ebpftest.Variant, work ...transfers) model.Trace {
		p := ebpftest.Start(t, ebpftest.Options{Variant: variant})
		r := newRig(t, Options{}, p)
		r.one()
		for _, x := range work {
			p.Transfer(x)
		}
		return r.one()
	}

	x := transfers{Descriptors: 6, Adjacent: 2}
	want := flow(x)
	want.Descriptors = 0
	trace := run(ebpftest.FutureOverload, x)
	expect(t, trace, counts{"descriptors": 1}, want)
	mentions(t, trace.Unknown, "overload _ZNK9nixlAgent11makeXferReqE")

	// Four of its descriptors are as long as five known ones.
	trace = run(ebpftest.FutureLayout, transfers{Descriptors: 3}, transfers{Descriptors: 4})
	expect(t, trace, counts{"layout": 2})
	mentions(t, trace.Unknown, "layout")

	p, r := traced(t, Options{})
	p.Load("OTHER")
	equal(t, "unknown before it is used", r.one().Unknown, nil)
	p.Transfer(transfers{})
	trace = r.one()
	expect(t, trace, counts{"backend": 1})
	mentions(t, trace.Unknown, "not traced: OTHER")
}

func TestTransportsAreSampled(t *testing.T) {
	for _, transport := range []model.Transport{model.TransportTCP, model.TransportRDMA} {
		testTransport(t, ebpftest.Start(t, ebpftest.Options{}), transfers{Descriptors: 50, Transport: transport}, transport)
	}
}

// testTransport keeps a process busy through two windows.
func testTransport(t *testing.T, p *ebpftest.Process, x transfers, want model.Transport) {
	r := newRig(t, Options{SamplePause: 1}, p)
	x.Count = 5
	var hits map[model.Transport]uint64
	testenv.Eventually(t, "two windows", func() bool {
		p.Transfer(x)
		hits = r.one().Transports
		return total(hits) > uint64(bpfConstantHIT_BUDGET)*3/2
	})
	if hits[want] < total(hits)*9/10 {
		t.Errorf("got %v, want nearly all on %s", hits, want)
	}
}

func TestSamplingKeepsToItsBudget(t *testing.T) {
	p, r := traced(t, Options{SamplePause: 1 << 60})
	x := transfers{Descriptors: 1000, Count: 10, Transport: model.TransportRDMA}
	window := &r.processes[p.PID].session.sampler
	testenv.Eventually(t, "the window to close", func() bool {
		p.Transfer(x)
		window.mutex.Lock()
		defer window.mutex.Unlock()
		return !window.open
	})
	r.one()
	p.Transfer(x)
	equal(t, "hits", total(r.one().Transports), uint64(bpfConstantHIT_BUDGET)+1)
}

func total(hits map[model.Transport]uint64) (sum uint64) {
	for _, n := range hits {
		sum += n
	}
	return sum
}

func mentions(t *testing.T, notes []string, want string) {
	t.Helper()
	if len(notes) != 1 || !strings.Contains(notes[0], want) {
		t.Errorf("got %q, want one with %q", notes, want)
	}
}
