package network

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/collectors/network/rdmatest"
	"github.com/kvscope/kvscope/internal/model"
)

// newPodTrees returns a made-up procfs with a process 7, that process's sysfs, and the node's.
func newPodTrees(t *testing.T) (proc, pod, node *rdmatest.Tree) {
	proc = rdmatest.New(t)
	proc.Link("7/ns/net", "net:[2]")
	return proc, rdmatest.At(t, filepath.Join(proc.Path, "7/root/sys")), rdmatest.New(t)
}

func readPod(t *testing.T, proc, node *rdmatest.Tree) []model.RDMAPort {
	r := newPodPortReader(proc.Path, node.Path, nil)
	r.patience = time.Minute
	return r.Read(t.Context(), 7)
}

func TestOnlyThePodsOwnPorts(t *testing.T) {
	proc, pod, node := newPodTrees(t)
	node.InfiniBand("shared")
	pod.InfiniBand("shared")
	node.RoCE("namesake").Write("../../node_guid", "0000:0000:0000:0001")
	pod.RoCE("namesake").Write("../../node_guid", "0000:0000:0000:0002").SetBytes(4, 0)
	pod.RoCE("vf").SetBytes(8, 0)
	pod.RoCE("not\xfftext")
	var got []string
	for _, port := range readPod(t, proc, node) {
		got = append(got, fmt.Sprint(port.Device, " ", port.Namespace, " ", *port.Traffic.TransmitBytes))
	}
	if want := "[namesake net:[2] 4 vf net:[2] 8]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestAPodsTreeIsNotTrusted(t *testing.T) {
	proc, pod, node := newPodTrees(t)
	proc.Write("outside", "42")
	port := pod.RoCE("vf").Write("counters/link_downed", strings.Repeat("0", 1000))
	replaceWithFIFO(t, port.Path("rate"))
	replaceWithFIFO(t, port.Path("hw_counters"))
	for name, target := range map[string]string{"symbol_error": proc.Path + "/outside", "port_rcv_errors": strings.Repeat("../", 11) + "outside"} {
		path := port.Path("counters/" + name)
		os.Remove(path)
		_ = os.Symlink(target, path)
		if text, _ := os.ReadFile(path); string(text) != "42\n" {
			t.Fatalf("%s does not lead out", name)
		}
	}
	ports := readPod(t, proc, node)
	if want := "[link_downed port_rcv_errors rate symbol_error]"; len(ports) != 1 || fmt.Sprint(ports[0].Unreadable) != want {
		t.Errorf("got %+v, want %s unreadable", ports, want)
	}

	for i := range 2 * maxPorts {
		pod.Write(fmt.Sprintf("class/infiniband/a/ports/%d/state", i), "4: ACTIVE")
	}
	for i := range 2 * maxPodDevices {
		pod.Write(fmt.Sprintf("class/infiniband/b%d/ports/1/state", i), "4: ACTIVE")
	}
	if got := len(readPod(t, proc, node)); got != maxPorts+maxPodDevices-1 {
		t.Errorf("got %d ports", got)
	}

	elsewhere := rdmatest.New(t)
	elsewhere.RoCE("foreign")
	os.RemoveAll(pod.Path)
	proc.Link("7/root/sys", elsewhere.Path)
	if ports := readPod(t, proc, node); ports != nil {
		t.Errorf("a link in the place of /sys led to %+v", ports)
	}
}

func TestOpenDevices(t *testing.T) {
	proc, pod, node := newPodTrees(t)
	node.InfiniBand("mlx5_1")
	node.InfiniBand("mlx5_0")
	node.InfiniBand("unopened")
	pod.Write("class/infiniband_verbs/uverbs0/ibdev", "lie")
	pod.Write("class/infiniband_verbs/uverbs17/ibdev", "vf")
	for number, name := range []string{"uverbs0", "uverbs0", "uverbs1 (deleted)", "uverbs17", "uverbs99", "rdma_cm", "uverbs0/../uverbs2"} {
		proc.Link(fmt.Sprint("7/fd/", number), "/dev/infiniband/"+name)
	}
	if got := fmt.Sprint(openDevices(proc.Path, node.Path, 7), openDevices(proc.Path, node.Path, 8)); got != "[mlx5_0 mlx5_1 vf] []" {
		t.Errorf("got %s", got)
	}
}
