package ebpf

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
)

// BenchmarkAdded reports the median CPU time that the probes add to a transfer, by taking turns
// between a process that has them and one that has not. ns/op is of both, and means little.
func BenchmarkAdded(b *testing.B) {
	for _, setup := range []struct {
		name    string
		options Options
		perf    bool
	}{{name: "default"}, {name: "perf", perf: true}, {name: "return", options: Options{ReturnProbes: true}}} {
		for _, x := range []transfers{
			{Descriptors: 1, Count: 1000}, {Descriptors: 1000, Count: 100}, {Descriptors: 100_000, Count: 5},
			{Descriptors: 1, Polls: 1000, Count: 20},
		} {
			b.Run(fmt.Sprintf("%s/descriptors=%d/polls=%d", setup.name, x.Descriptors, x.Polls), func(b *testing.B) {
				benchmarkAdded(b, ebpftest.Options{}, setup.options, setup.perf, x)
			})
		}
	}
	b.Run("real", func(b *testing.B) {
		benchmarkAdded(b, ebpftest.Options{Folder: ebpftest.Build(b, ebpftest.Real)}, Options{}, false, transfers{Descriptors: 1, Count: 1000})
	})
}

func benchmarkAdded(b *testing.B, process ebpftest.Options, options Options, perf bool, x transfers) {
	with, without := ebpftest.Start(b, process), ebpftest.Start(b, process)
	r := newRig(b, options, with)
	if perf {
		r.use(perfEvents)
	}
	r.one()
	// Sampling has its own budget.
	r.processes[with.PID].session.sampler.stop()
	var added []time.Duration
	for b.Loop() {
		added = append(added, with.Transfer(x)-without.Transfer(x))
	}
	slices.Sort(added)
	b.ReportMetric(float64(added[len(added)/2])/float64(x.Count), "added-ns/transfer")
	b.ReportMetric(float64(15_000+20*x.Descriptors), "allowed-ns/transfer")
}

func BenchmarkRead(b *testing.B) {
	p, r := traced(b, Options{})
	for i := range 16 {
		p.Transfer(transfers{Peer: fmt.Sprint("peer", i), Count: 4, Outcome: ebpftest.Hang})
	}
	for b.Loop() {
		r.one()
	}
}

func BenchmarkAttach(b *testing.B) {
	p := ebpftest.Start(b, ebpftest.Options{})
	for b.Loop() {
		r := newRig(b, Options{}, p)
		r.one()
		b.StopTimer()
		r.tracer.Close()
		b.StartTimer()
	}
}
