package flight

import (
	"fmt"
	"io"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/watch"
)

// busyNode has 8 healthy engines with every source, all of which are read in each round.
func busyNode(ranks, peers int) *node {
	busy := workload
	busy.Rate = 40
	pool := simulate.NewPool(1, start, simulate.Deployment{Inspectable: true}, busy)
	n := newNode("node", pool, map[string]*simulate.Engine{})
	for i := range 4 {
		n.engines[fmt.Sprint("prefill-", i)], n.engines[fmt.Sprint("decode-", i)] = pool.AddPrefill(), pool.AddDecode()
	}
	var count uint64
	next := func() uint64 {
		count += 7919
		return count
	}
	n.change = func(round *watch.Round) {
		round.GPUs.Time, round.Ports.Time = round.Time, round.Time
		for i := range 8 {
			traffic := model.Traffic{TransmitBytes: new(next()), ReceiveBytes: new(next())}
			round.GPUs.Value = append(round.GPUs.Value, model.GPU{UUID: fmt.Sprint("GPU-", i)})
			round.Ports.Value = append(round.Ports.Value, model.RDMAPort{Device: fmt.Sprint("mlx5_", i), Traffic: traffic})
		}
		for i := range round.Servers {
			s := &round.Servers[i]
			s.Trace.Time, s.Network.Time, s.Host.Time, s.Sockets.Time = round.Time, round.Time, round.Time, round.Time
			for rank := range ranks {
				trace := model.Trace{PID: rank}
				for peer := range peers {
					flow := model.Flow{Agent: fmt.Sprintf("%036d", peer), Operation: model.Read, Transfers: next(), Bytes: next() * next(), Time: time.Duration(next())}
					flow.BySize[4] = model.SizeClass{Transfers: flow.Transfers, Bytes: flow.Bytes, Time: flow.Time}
					trace.Flows = append(trace.Flows, flow)
				}
				s.Trace.Value = append(s.Trace.Value, trace)
				s.Network.Value.Processes = append(s.Network.Value.Processes, model.ProcessNetwork{PID: rank, TCP: model.Traffic{ReceiveBytes: new(next())}})
			}
		}
	}
	return n
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRound gives the CPU time that recording adds to a round of 8 engines, and the heap that the full lookback takes.
func BenchmarkRound(b *testing.B) {
	for _, size := range []struct{ ranks, peers int }{{1, 4}, {1, 12}, {8, 12}} {
		b.Run(fmt.Sprintf("ranks=%d/peers=%d", size.ranks, size.peers), func(b *testing.B) {
			n := busyNode(size.ranks, size.peers)
			rounds := make([]watch.Round, 2*Lookback/interval)
			for i := range rounds {
				n.pool.Advance(interval)
				rounds[i] = n.read(b)
			}
			before, began := heapBytes(), cpuTime(b)
			for b.Loop() {
				n.Recorder = New("node")
				for _, round := range rounds {
					must(b, n.Record(round, n.config, &model.Status{}, nil))
				}
			}
			b.ReportMetric(float64((cpuTime(b)-began).Microseconds())/float64(b.N*len(rounds)), "CPU-µs/round")
			b.ReportMetric((heapBytes()-before)/(1<<20), "MiB")
			b.ReportMetric(n.lastRound.Sub(n.recent[0].From).Minutes(), "minutes")
			runtime.KeepAlive(rounds)
		})
	}
}

func BenchmarkDownload(b *testing.B) {
	n := busyNode(1, 12)
	run(b, 2*Lookback, n)
	download, _ := n.Recent()
	for b.Loop() {
		must(b, download.Pack(io.Discard))
	}
}
