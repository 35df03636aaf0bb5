package cpython

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/testenv"
)

// reportCPU adds a figure that other work on the machine changes less than it does the time.
func reportCPU(b *testing.B) (done func()) {
	used := func() float64 {
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now); err != nil {
			b.Fatal(err)
		}
		return float64(now.Nano())
	}
	before := used()
	return func() { b.ReportMetric((used()-before)/float64(b.N), "cpu-ns/op") }
}

// BenchmarkContents times one pass, and an accepted read. In a scattered heap no
// two ids or deadlines are near enough to be read as one, which is the worst case.
func BenchmarkContents(b *testing.B) {
	const fill = `
import time, uuid
subject, others = {}, []
for i in range(%d):
    subject[f"cmpl-{uuid.uuid4()}-0-{i:08x}"] = time.perf_counter()
    others += [float(j) for j in range(4 * %[2]d)] + [f"{j:052}" for j in range(%[2]d)]`
	for _, heap := range []struct {
		name    string
		spacing int
	}{{"compact", 0}, {"scattered", 45}} {
		for _, size := range []int{100, 1000, 10_000} {
			g := start(b, testenv.Python(b, "3.12"))
			g.Run(fill, size, heap.spacing)
			dict := g.subject()
			b.Run(fmt.Sprintf("%s/%d/pass", heap.name, size), func(b *testing.B) {
				defer reportCPU(b)()
				for b.Loop() {
					t := g.process.readDict(dict.address, size)
					g.process.decode(b.Context(), slices.Concat(t.keys, t.values))
					if err := g.process.memory.err; err != nil {
						b.Fatal(err)
					}
				}
			})
			b.Run(fmt.Sprintf("%s/%d/accepted", heap.name, size), func(b *testing.B) {
				defer reportCPU(b)()
				for b.Loop() {
					if got, err := g.process.Contents(b.Context(), dict, size); err != nil || len(got.Keys) != size {
						b.Fatal(len(got.Keys), err)
					}
				}
			})
			g.Kill()
		}
	}
}
