package metrics

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/expfmt"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

// someGPUs are one with counters, one with rates and little else, one that is lost, and one of dcgm-exporter's.
func someGPUs() []model.GPU {
	return []model.GPU{
		{
			UUID: "a", Name: "H100", PCIAddress: "0000:18:00.0", Source: model.SourceNVML,
			Links:  []model.NVLink{{State: model.NVLinkActive, Rate: 10}, {State: model.NVLinkAsleep, Rate: 10}, {State: model.NVLinkDown, Rate: 10}},
			NVLink: model.Traffic{TransmitBytes: new(uint64(1)), ReceiveBytes: new(uint64(2))}, NVLinkErrors: map[model.NVLinkError]uint64{model.NVLinkCRC: 3},
			PCIe: model.Traffic{TransmitBytes: new(uint64(6)), ReceiveBytes: new(uint64(7))}, PCIeReplays: new(uint64(0)),
			PCIeLink: model.PCIeLink{Generation: 4, Width: 8}, PCIeMax: model.PCIeLink{Generation: 5, Width: 16},
		},
		{
			UUID: "b", Source: model.SourceDCGM, MIG: true,
			NVLink: model.Traffic{TransmitRate: new(11.0), ReceiveRate: new(12.0)}, PCIe: model.Traffic{TransmitRate: new(13.0), ReceiveRate: new(14.0)},
		},
		{UUID: "c", Source: model.SourceNVML, XIDs: map[int]uint64{79: 1}, Failure: model.Failf(model.ReasonUnreachable, "free text")},
		{UUID: "d", Source: model.SourceDCGMExporter, NVLink: model.Traffic{CombinedRate: new(15.0)}},
	}
}

const gpuSamples = `kvscope_gpu_info{gpu="a",mig="false",name="H100",pci_address="0000:18:00.0",source="nvml"} 1
kvscope_gpu_info{gpu="b",mig="true",name="",pci_address="",source="dcgm"} 1
kvscope_gpu_info{gpu="c",mig="false",name="",pci_address="",source="nvml"} 1
kvscope_gpu_info{gpu="d",mig="false",name="",pci_address="",source="dcgm_exporter"} 1
kvscope_gpu_pcie_generation{gpu="a"} 4
kvscope_gpu_pcie_lanes{gpu="a"} 8
kvscope_gpu_pcie_max_generation{gpu="a"} 5
kvscope_gpu_pcie_max_lanes{gpu="a"} 16
kvscope_gpu_pcie_receive_bytes_per_second{gpu="b"} 14
kvscope_gpu_pcie_receive_bytes_total{gpu="a"} 7
kvscope_gpu_pcie_replays_total{gpu="a"} 0
kvscope_gpu_pcie_transmit_bytes_per_second{gpu="b"} 13
kvscope_gpu_pcie_transmit_bytes_total{gpu="a"} 6
kvscope_gpu_up{gpu="a",reason=""} 1
kvscope_gpu_up{gpu="b",reason=""} 1
kvscope_gpu_up{gpu="c",reason="unreachable"} 0
kvscope_gpu_up{gpu="d",reason=""} 1
kvscope_gpu_xid_errors_total{gpu="c",xid="79"} 1
kvscope_nvlink_capacity_bytes_per_second{gpu="a"} 20
kvscope_nvlink_combined_bytes_per_second{gpu="d"} 15
kvscope_nvlink_errors_total{gpu="a",kind="crc"} 3
kvscope_nvlink_links{gpu="a",state="active"} 1
kvscope_nvlink_links{gpu="a",state="asleep"} 1
kvscope_nvlink_links{gpu="a",state="disabled"} 0
kvscope_nvlink_links{gpu="a",state="down"} 1
kvscope_nvlink_receive_bytes_per_second{gpu="b"} 12
kvscope_nvlink_receive_bytes_total{gpu="a"} 2
kvscope_nvlink_transmit_bytes_per_second{gpu="b"} 11
kvscope_nvlink_transmit_bytes_total{gpu="a"} 1
`

func TestGPUMetrics(t *testing.T) {
	out := sink{}
	out.gpus(someGPUs())
	families, err := out.Gather()
	if err != nil || len(families) != len(gpuSection.Metrics) {
		t.Fatalf("%d metrics are exported and %d declared (error %v)", len(families), len(gpuSection.Metrics), err)
	}
	var page, got strings.Builder
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(&page, family)
	}
	for line := range strings.Lines(page.String()) {
		if line[0] != '#' {
			got.WriteString(line)
		}
	}
	if diff := cmp.Diff(gpuSamples, got.String()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	lint := exec.Command(testenv.Program(t, "promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(page.String())
	if complaints, err := lint.CombinedOutput(); err != nil {
		t.Errorf("promtool: %s", complaints)
	}
}
