package metrics

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/model"
)

func TestRDMA(t *testing.T) {
	inPod := func(namespace string) model.RDMAPort {
		return model.RDMAPort{Device: "a", Port: 1, Namespace: namespace}
	}
	ports := []model.RDMAPort{
		{
			Device: "a", Port: 1, Fabric: "roce", State: "active", PhysicalState: "linkup", Rate: 1,
			Traffic:  model.Traffic{TransmitBytes: new(uint64(2)), ReceiveBytes: new(uint64(3))},
			Counters: map[string]uint64{"link_downed": 255, "unheard_of": 4}, Saturated: []string{"link_downed", "link_downed"}, Unreadable: []string{"symbol_error"},
		},
		{Device: "b", Port: 1, Failure: model.Failf(model.ReasonTimeout, "stuck")},
		inPod("net:[2]"), inPod("net:[3]"), inPod("net:[2]"),
	}
	out := sink{}
	out.rdma(ports)
	page := gather(t, out)
	lint(t, page, rdmaSection.Metrics)

	const want = `events_total{class="link_error",counter="link_downed",device="a",netns="",port="1"} 255
port_active{device="a",netns="",port="1"} 1
port_answering{device="a",netns="",port="1"} 1
port_answering{device="a",netns="net:[2]",port="1"} 1
port_answering{device="a",netns="net:[3]",port="1"} 1
port_answering{device="b",netns="",port="1"} 0
port_info{device="a",fabric="",netns="net:[2]",physical_state="",port="1",software="false",state=""} 1
port_info{device="a",fabric="",netns="net:[3]",physical_state="",port="1",software="false",state=""} 1
port_info{device="a",fabric="roce",netns="",physical_state="linkup",port="1",software="false",state="active"} 1
rate_bytes_per_second{device="a",netns="",port="1"} 1
receive_bytes_total{device="a",netns="",port="1"} 3
saturated{counter="link_downed",device="a",netns="",port="1"} 1
transmit_bytes_total{device="a",netns="",port="1"} 2
unreadable{counter="symbol_error",device="a",netns="",port="1"} 1
`
	var got strings.Builder
	for line := range strings.Lines(page) {
		if sample, ok := strings.CutPrefix(line, "kvscope_rdma_"); ok {
			got.WriteString(sample)
		}
	}
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
