package network

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/collectors/network/rdmatest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

// patient returns a PortReader that a busy machine cannot make give up.
func patient(sysPath string) *PortReader {
	r := NewPortReader(sysPath, nil)
	r.patience = time.Minute
	return r
}

func readAll(t *testing.T, r *PortReader) []model.RDMAPort {
	t.Helper()
	ports, failure := r.Read(t.Context())
	if failure != nil {
		t.Fatal(failure)
	}
	return ports
}

func traffic(transmitted, received uint64) model.Traffic {
	return model.Traffic{TransmitBytes: &transmitted, ReceiveBytes: &received}
}

func replaceWithFIFO(t *testing.T, path string) {
	t.Helper()
	os.RemoveAll(path)
	if err := unix.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestKindsOfPort(t *testing.T) {
	sys := rdmatest.New(t)
	sys.InfiniBand("a").SetBytes(400, 800).Set("link_downed", 255).Set("symbol_error", 255).Write("rate", "2.5 Gb/sec (1X SDR)")
	sys.RoCE("b").Down().Set("np_cnp_sent", math.MaxUint32).Write("hw_counters/tx_bytes", "9")
	sys.EFA("c").SetBytes(5, 7).Set("rx_drops", 3)
	sys.RoCE("d").Write("../../parent", "eth0")
	sys.RoCE("e").Write("../../node_type", "4: RNIC")
	sys.InfiniBand("f").SetBytes(4*math.MaxUint32, 4*math.MaxUint32).Write("counters_ext/port_rcv_data_64", "5000000000")
	sys.InfiniBand("g").Write("state", "4: <script>").Write("rate", "NaN Gb/sec").Write("counters/port_rcv_data", "-1").Write("counters/symbol_error", "")
	sys.Write("class/infiniband/not_a_folder", "")
	sys.Link("class/infiniband/dangling", "nowhere")

	want := []model.RDMAPort{
		{Fabric: "infiniband", Rate: 312.5e6, Traffic: traffic(400, 800), Counters: map[string]uint64{"link_downed": 255, "symbol_error": 255}, Saturated: []string{"link_downed"}},
		{Fabric: "roce", Rate: 50e9, Traffic: traffic(0, 0), Counters: map[string]uint64{"np_cnp_sent": math.MaxUint32}},
		{Fabric: "efa", Rate: 12.5e9, Traffic: traffic(5, 7), Counters: map[string]uint64{"rx_drops": 3}},
		{Fabric: "roce", Rate: 50e9, Traffic: traffic(0, 0), Software: true},
		{Fabric: "iwarp", Rate: 50e9, Traffic: traffic(0, 0)},
		{Fabric: "infiniband", Rate: 50e9, Traffic: model.Traffic{ReceiveBytes: new(uint64(20e9))}, Saturated: []string{"port_xmit_data"}},
		{Fabric: "infiniband", Traffic: model.Traffic{TransmitBytes: new(uint64(0))}, Unreadable: []string{"port_rcv_data", "rate", "symbol_error"}},
	}
	for i := range want {
		want[i].Device, want[i].Port, want[i].State, want[i].PhysicalState = string(rune('a'+i)), 1, "active", "linkup"
	}
	want[1].State, want[1].PhysicalState, want[6].State = "down", "polling", ""
	got := readAll(t, patient(sys.Path))
	for _, port := range got {
		maps.DeleteFunc(port.Counters, func(_ string, count uint64) bool { return count == 0 })
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNoDeviceIsExpectedAndDevicesMayComeLater(t *testing.T) {
	sys := rdmatest.New(t)
	r := patient(sys.Path)
	r.filter = regexp.MustCompile("^mlx5_[01]$")
	for _, next := range []string{"mlx5_10", "mlx5_1"} {
		if _, failure := r.Read(t.Context()); failure == nil || failure.Reason != model.ReasonNoDevice || !slices.Contains(model.ExpectedReasons, failure.Reason) {
			t.Errorf("got %+v, want no_device", failure)
		}
		sys.InfiniBand(next)
	}
	if ports := readAll(t, r); len(ports) != 1 || ports[0].Device != "mlx5_1" {
		t.Errorf("got %+v", ports)
	}
}

func TestAFileThatFailsIsRetriedRarely(t *testing.T) {
	sys := rdmatest.New(t)
	port, r, now := sys.InfiniBand("mlx5_0"), patient(sys.Path), time.Unix(0, 0)
	r.now = func() time.Time { return now }
	after := func(wait time.Duration, content, want string) {
		t.Helper()
		now = now.Add(wait)
		port.Write("counters/symbol_error", content)
		read := readAll(t, r)[0]
		if got := fmt.Sprint(read.Counters["symbol_error"], read.Unreadable); got != want {
			t.Errorf("at %d s: got %s, want %s", now.Unix(), got, want)
		}
	}
	const bad, unread = "N/A (no PMA)", "0 [symbol_error]"
	after(0, bad, unread)
	after(firstPause-1, "1", unread)
	after(1, bad, unread)
	after(firstPause, "2", unread)
	after(3*firstPause, "3", "3 []")
	after(0, bad, unread)
	port.Down()
	after(0, "4", "4 []")
}

func TestAHungDeviceCostsOnlyItself(t *testing.T) {
	sys := rdmatest.New(t)
	stuck := sys.InfiniBand("mlx5_0")
	sys.InfiniBand("mlx5_1")
	replaceWithFIFO(t, stuck.Path("rate"))
	// With a writer that says nothing, a read blocks.
	writer, err := os.OpenFile(stuck.Path("rate"), os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	r := patient(sys.Path)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, _ = r.Read(ctx)
	first := r.devices["mlx5_0"].done
	var ports []model.RDMAPort
	testenv.Eventually(t, "the sound device", func() bool { ports = readAll(t, r); return ports[1].State == model.RDMAActive })
	if failure := ports[0].Failure; failure == nil || failure.Reason != model.ReasonTimeout || ports[0].State != "" || r.devices["mlx5_0"].done != first {
		t.Errorf("got %+v, or the device was asked again", ports[0])
	}

	_, _ = writer.WriteString("400 Gb/sec (4X NDR)\n")
	stuck.Write("rate", "400 Gb/sec (4X NDR)")
	writer.Close()
	testenv.Eventually(t, "the device to recover", func() bool { return readAll(t, r)[0].State == model.RDMAActive })
}
