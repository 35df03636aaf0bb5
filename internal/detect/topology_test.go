package detect_test

import (
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

func TestTelemetrySettings(t *testing.T) {
	const serves = "NIXL_TELEMETRY_ENABLE=y NIXL_TELEMETRY_EXPORTER=prometheus "
	for _, test := range []struct {
		line string
		gpus int
		want []string
	}{
		{"NIXL_TELEMETRY_ENABLE=n " + consumer, 1, []string{"e nixl_telemetry_off info"}},
		{"NIXL_TELEMETRY_ENABLE=False " + both, 1, []string{"e nixl_telemetry_off info"}},
		{"NIXL_TELEMETRY_ENABLE=0 " + producer, 1, []string{"e nixl_telemetry_off info"}},
		{serves + consumer, 2, []string{"e nixl_telemetry_port_shared info"}},
		{serves + consumer, 1, nil},
		{"NIXL_TELEMETRY_EXPORTER=prometheus " + consumer, 2, nil},
	} {
		t.Run(test.line, func(t *testing.T) {
			n := newNode(t)
			n.launch("e", routable+test.line).Links.GPUs = make([]model.GPU, test.gpus)
			n.look(2).want(test.want...)
		})
	}
}

func TestMultiNodeNVLinkNeedsTheAllocator(t *testing.T) {
	const variable, flag = "UCX_CUDA_IPC_ENABLE_MNNVL=y ", " --enable-cumem-allocator"
	off := []string{"e multi_node_nvlink_off info"}
	for _, test := range []struct {
		gpu, line string
		want      []string
	}{
		{"NVIDIA GB200", consumer, off},
		{"NVIDIA GB200", variable + consumer, off},
		{"NVIDIA GB200", consumer + flag, nil},
		{"NVIDIA GB200", "UCX_CUDA_IPC_ENABLE_MNNVL=n " + consumer + flag, off},
		{"NVIDIA GB200", variable + consumer + flag, nil},
		{"NVIDIA B200", consumer, nil},
	} {
		n := newNode(t)
		e := n.launch("e", routable+test.line)
		e.Host.Value.CUDA, e.Links.GPUs = true, []model.GPU{{Name: test.gpu}}
		n.look(2).want(test.want...)
	}
}

func TestPortsThatAreNotAlikeWantChoosing(t *testing.T) {
	withPorts := func(line string, secondRate float64) *node {
		n := newNode(t)
		e := n.launch("e", routable+line)
		e.Host.Value.Verbs, e.Host.Value.Devices = new(2), []string{"mlx5_0", "mlx5_1"}
		e.Links.Ports = []model.RDMAPort{
			{Device: "mlx5_0", Port: 1, Fabric: "roce", State: model.RDMAActive, Rate: 50e9},
			{Device: "mlx5_1", Port: 1, Fabric: "roce", State: model.RDMAActive, Rate: secondRate},
		}
		return n.look(2)
	}
	withPorts(consumer, 12.5e9).want("e mixed_cards info").says("mlx5_0:1 (roce, 400 Gb/s) and mlx5_1:1 (roce, 100 Gb/s)")
	withPorts(consumer, 50e9).want()
	withPorts("UCX_NET_DEVICES=mlx5_0:1 "+consumer, 12.5e9).want()
}

func TestPeersOnOneNodeWithoutAFastPath(t *testing.T) {
	pair := func(change func(decode *launched)) *node {
		n := newNode(t)
		for _, e := range []*launched{n.launch("prefill", routable+producer), n.launch("decode", routable+consumer)} {
			e.Host.Value.CUDA, e.Host.Value.Neighbourhood = true, "one pod"
			e.Links.GPUs = []model.GPU{{Links: []model.NVLink{{State: model.NVLinkActive}}}}
		}
		change(n.engines[1])
		return n.look(2)
	}
	const slow = "decode no_fast_path_on_node info"
	pair(func(*launched) {}).want()
	pair(func(d *launched) { d.Host.Value.Neighbourhood = "another" }).want(slow).says("namespaces")
	pair(func(d *launched) { d.Host.Value.Neighbourhood = "" }).want()
	pair(func(d *launched) { d.Host.Value.Neighbourhood, d.Host.Value.Verbs = "another", new(1) }).want()
	pair(func(d *launched) { d.Links.GPUs[0].Links = nil }).want(slow).says("neither RDMA nor NVLink")
	pair(func(d *launched) { d.Links.GPUs = nil }).want()
}
