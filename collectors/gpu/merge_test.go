package gpu

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/model"
)

func sent(source string, bytes uint64) []model.GPU {
	return []model.GPU{{
		UUID: "a", Source: source, NVLink: model.Traffic{TransmitBytes: &bytes}, PCIe: model.Traffic{ReceiveBytes: &bytes}, PCIeReplays: &bytes,
		NVLinkErrors: map[model.NVLinkError]uint64{model.NVLinkCRC: bytes},
	}}
}

func failed(reason model.Reason) []model.GPU {
	return []model.GPU{{UUID: "a", Source: model.SourceNVML, Failure: &model.Failure{Reason: reason}}}
}

func TestCountersNeitherFallNorLeap(t *testing.T) {
	const n, d = model.SourceNVML, model.SourceDCGM
	r := New(Options{})
	for _, step := range []struct {
		what       string
		nvml, dcgm []model.GPU
		want       uint64
	}{
		{"the lifetime count, once", sent(n, 100), sent(d, 9000), 100},
		{"traffic", sent(n, 110), sent(d, 9012), 110},
		{"NVML hangs", failed(model.ReasonTimeout), sent(d, 9024), 110},
		{"traffic by DCGM", nil, sent(d, 9030), 116},
		{"NVML returns", sent(n, 500), sent(d, 9040), 116},
		{"neither", nil, nil, 0},
		{"what moved meanwhile", sent(n, 520), nil, 136},
		{"a wrap or reset", sent(n, 3), nil, 136},
		{"traffic after it", sent(n, 7), nil, 140},
	} {
		for _, gpu := range r.merge(step.nvml, step.dcgm) {
			if diff := cmp.Diff(sent(gpu.Source, step.want)[0], gpu); diff != "" {
				t.Errorf("%s (-want +got):\n%s", step.what, diff)
			}
		}
	}
	if gpu := r.merge(failed(model.ReasonUnreachable), sent(d, 9040))[0]; gpu.Failure == nil || gpu.PCIeReplays != nil {
		t.Errorf("DCGM's cache hides a lost GPU: %+v", gpu)
	}
}

func TestDCGMFillsInAndMIGExcusesLinks(t *testing.T) {
	fromNVML := []model.GPU{
		{UUID: "b", Source: model.SourceNVML, NVLink: model.Traffic{TransmitBytes: new(uint64(1))}, PCIe: model.Traffic{TransmitRate: new(2.0), ReceiveRate: new(3.0)}},
	}
	fromDCGM := []model.GPU{
		{
			UUID: "b", Source: model.SourceDCGM, Name: "name", PIDs: []int{4}, Links: []model.NVLink{{State: model.NVLinkDown}},
			NVLink: model.Traffic{TransmitRate: new(5.0)}, PCIe: model.Traffic{TransmitRate: new(6.0)},
		},
		{UUID: "a", Source: model.SourceDCGM, MIG: true},
	}
	want := []model.GPU{fromDCGM[1], {
		UUID: "b", Source: model.SourceNVML, Name: "name", PIDs: []int{4}, Links: []model.NVLink{{State: model.NVLinkDisabled}},
		NVLink: fromNVML[0].NVLink, PCIe: model.Traffic{TransmitRate: new(6.0), ReceiveRate: new(3.0)},
	}}
	if diff := cmp.Diff(want, New(Options{}).merge(fromNVML, fromDCGM)); diff != "" {
		t.Error(diff)
	}
}

func TestAnXIDThatBothHearCountsOnce(t *testing.T) {
	heard := func(source string, n uint64) []model.GPU {
		return []model.GPU{{UUID: "a", Source: source, XIDs: map[int]uint64{74: n}}}
	}
	const n, d = model.SourceNVML, model.SourceDCGM
	r := New(Options{})
	for i, step := range []struct {
		nvml, dcgm []model.GPU
		want       uint64
	}{{heard(n, 3), heard(d, 0), 3}, {heard(n, 3), heard(d, 1), 3}, {nil, heard(d, 2), 4}, {heard(n, 3), heard(d, 2), 4}, {heard(n, 4), nil, 5}} {
		if got := r.merge(step.nvml, step.dcgm)[0].XIDs[74]; got != step.want {
			t.Errorf("step %d: got %d, want %d", i, got, step.want)
		}
	}
}

type noDriver struct{ library }

func (noDriver) Read(context.Context) ([]model.GPU, *model.Failure) {
	return nil, &model.Failure{Reason: model.ReasonNoDriver}
}

func TestADriverOutOfReachIsNotAnAbsentOne(t *testing.T) {
	proc := t.TempDir()
	r := New(Options{NVML: true, ProcPath: proc})
	r.nvml = noDriver{}
	for _, want := range []model.Reason{model.ReasonNoDriver, model.ReasonHidden} {
		_, sources := r.Read(t.Context(), Query{})
		if sources[model.SourceNVML].Reason != want || sources[model.SourceDCGM].Reason != model.ReasonDisabled {
			t.Errorf("want %s and disabled, got %v", want, sources)
		}
		if err := os.MkdirAll(filepath.Join(proc, "driver", "nvidia", "version"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDCGMExporterAddsOnlyContainersToARicherSource(t *testing.T) {
	containers := []model.ContainerName{{Namespace: "llm", Pod: "d"}}
	late := model.GPU{UUID: "a", Source: model.SourceDCGMExporter, Containers: containers, PCIe: model.Traffic{ReceiveRate: new(1.0)}}
	r := New(Options{})
	got := r.merge([]model.GPU{{UUID: "a", Source: model.SourceNVML}}, nil, []model.GPU{late})
	if diff := cmp.Diff([]model.GPU{{UUID: "a", Source: model.SourceNVML, Containers: containers}}, got); diff != "" {
		t.Errorf("beside NVML (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]model.GPU{late}, r.merge(failed(model.ReasonTimeout), nil, []model.GPU{late})); diff != "" {
		t.Errorf("while NVML hangs (-want +got):\n%s", diff)
	}
}
