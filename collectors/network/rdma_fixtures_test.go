package network

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/procfs/sysfs"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestEverySavedTree(t *testing.T) {
	const overrun = "excessive_buffer_overrun_errors"
	want := map[string][]string{
		"procfs": {
			"hfi1_0/1 infiniband active 100G, 11 counters, full [], 0 unreadable", "mlx4_0/1 infiniband active 40G, 11 counters, full [], 0 unreadable",
			"mlx4_0/2 infiniband active 40G, 11 counters, full [], 0 unreadable", "mlx5_0/1 infiniband active 25G, 30 counters, full [], 0 unreadable",
		},
		"node-exporter": {
			"i40iw0/1 infiniband active 10G, 0 counters, full [], 13 unreadable", "mlx4_0/1 infiniband active 40G, 7 counters, full [port_xmit_wait], 0 unreadable",
			"mlx4_0/2 infiniband active 40G, 2 counters, full [], 0 unreadable",
		},
		"rdma-exporter-efa": {"rdmap0s0/1 efa active 100G, 0 counters, full [], 0 unreadable"},
		"soft-roce/before":  {"rxe0/1 roce active 10G, 10 counters, full [], 0 unreadable"},
		"soft-roce/after":   {"rxe0/1 roce active 10G, 10 counters, full [], 0 unreadable"},
	}
	for _, n := range "01456789" {
		full := overrun
		if n == '1' {
			full += " link_downed"
		}
		want["gpud-h100"] = append(want["gpud-h100"], fmt.Sprintf("mlx5_%c/1 infiniband active 400G, 31 counters, full [%s], 0 unreadable", n, full))
	}
	want["gpud-h100"] = append(want["gpud-h100"], "mlx5_bond_0/1 roce active 200G, 31 counters, full ["+overrun+"], 0 unreadable")

	got := map[string][]string{}
	saved := testenv.Shared(t, "fixtures/sysfs")
	classes, _ := filepath.Glob(saved + "/*/class")
	nested, _ := filepath.Glob(saved + "/*/*/class")
	for _, class := range append(classes, nested...) {
		tree := filepath.Dir(class)
		name, _ := filepath.Rel(saved, tree)
		for _, p := range readAll(t, patient(tree)) {
			got[name] = append(got[name], fmt.Sprintf("%s/%d %s %s %gG, %d counters, full %v, %d unreadable",
				p.Device, p.Port, p.Fabric, p.State, p.Rate*8/1e9, len(p.Counters), p.Saturated, len(p.Unreadable)))
			if diff := cmp.Diff(secondOpinion(t, tree, p), p.Traffic); diff != "" {
				t.Errorf("%s, %s (-want +got):\n%s", name, p.Device, diff)
			}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// secondOpinion is the traffic as procfs reads it, which knows no EFA.
func secondOpinion(t *testing.T, tree string, port model.RDMAPort) model.Traffic {
	if port.Fabric == model.FabricEFA {
		return traffic(456, 123)
	}
	fs, _ := sysfs.NewFS(tree)
	class, err := fs.InfiniBandClass()
	if err != nil {
		t.Fatal(err)
	}
	counters := class[port.Device].Ports[uint(port.Port)].Counters
	return model.Traffic{TransmitBytes: counters.PortXmitData, ReceiveBytes: counters.PortRcvData}
}

func TestSoftRoCEAgreesWithTheRDMATool(t *testing.T) {
	tree := testenv.Shared(t, "fixtures/sysfs/soft-roce/after")
	printed, _ := os.ReadFile(tree + ".rdma-statistic.txt")
	port := readAll(t, patient(tree))[0]
	if !port.Software || port.Counters["duplicate_request"] == 0 {
		t.Errorf("got %+v", port)
	}
	for name, count := range port.Counters {
		if !strings.Contains(string(printed), fmt.Sprintf(" %s %d ", name, count)) {
			t.Errorf("%s is %d, but the tool printed %s", name, count, printed)
		}
	}
}

func TestNodeExportersExpectedValues(t *testing.T) {
	tree := testenv.Shared(t, "fixtures/sysfs/node-exporter")
	names := map[string]string{
		"link_downed": "link_downed", "link_error_recovery": "link_error_recovery", "port_xmit_wait": "port_transmit_wait",
		"port_rcv_constraint_errors": "port_constraint_errors_received", "port_xmit_constraint_errors": "port_constraint_errors_transmitted",
		"port_xmit_discards": "port_discards_transmitted", "port_rcv_errors": "port_errors_received",
	}
	got, compared := map[string]float64{}, map[string]bool{}
	for _, p := range readAll(t, patient(tree)) {
		put := func(name string, value float64) {
			compared["node_infiniband_"+name] = true
			got[fmt.Sprintf(`node_infiniband_%s{device=%q,port="%d"}`, name, p.Device, p.Port)] = value
		}
		put("rate_bytes_per_second", p.Rate)
		put("state_id", map[string]float64{"active": 4}[p.State])
		put("physical_state_id", map[string]float64{"linkup": 5}[p.PhysicalState])
		if p.Traffic != (model.Traffic{}) {
			put("port_data_transmitted_bytes_total", float64(*p.Traffic.TransmitBytes))
			put("port_data_received_bytes_total", float64(*p.Traffic.ReceiveBytes))
		}
		for name, count := range p.Counters {
			put(names[name]+"_total", float64(count))
		}
	}

	want := map[string]float64{}
	page, _ := os.ReadFile(filepath.Join(tree, "expected-samples.prom"))
	for line := range strings.Lines(string(page)) {
		if name, _, _ := strings.Cut(line, "{"); compared[name] {
			series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			want[series], _ = strconv.ParseFloat(value, 64)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || len(want) != 22 {
		t.Errorf("%d samples (-want +got):\n%s", len(want), diff)
	}
}
