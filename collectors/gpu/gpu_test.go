//go:build cgo

package gpu

import (
	"testing"
	"time"

	"github.com/kvscope/kvscope/collectors/gpu/dcgm/dcgmtest"
	"github.com/kvscope/kvscope/collectors/gpu/nvml/nvmltest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestBothLibrariesInOneProcess(t *testing.T) {
	testenv.Alone(t, func(libraries string) {
		const origin = 1 << 40
		driver := nvmltest.Absent(t, libraries, nvmltest.NewGPU(0, nvmltest.Blackwell))
		engine := dcgmtest.Absent(t, libraries, dcgmtest.GPU{Fields: map[int]int64{1201: origin}})
		engine.Install()
		r := New(Options{NVML: true, DCGM: true, NVMLLibrary: driver.Path, DCGMAddress: "localhost:5555", Interval: time.Millisecond, ProcPath: libraries})
		defer r.Close()
		await := func(source string, bytes uint64) {
			t.Helper()
			testenv.Eventually(t, source, func() bool {
				gpus, sources := r.Read(testenv.Briefly(t), Query{})
				if len(gpus) == 0 || gpus[0].Source != source || gpus[0].Failure != nil || sources[model.SourceDCGM] != nil {
					return false
				}
				if got := *gpus[0].NVLink.TransmitBytes; len(gpus) != 1 || got != bytes {
					t.Errorf("from %s: %d GPUs and %d bytes, want 1 and %d", source, len(gpus), got, bytes)
				}
				return true
			})
		}
		await(model.SourceDCGM, origin)
		driver.Install()
		await(model.SourceNVML, origin)
		driver.Update(func(n *nvmltest.Node) { n.GPUs[0].Hung = true })
		await(model.SourceDCGM, origin)
		engine.Update(func(n *dcgmtest.Node) { n.GPUs[0].Fields[1201] += 5 })
		await(model.SourceDCGM, origin+5)
	})
}
