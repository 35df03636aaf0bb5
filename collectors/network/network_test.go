package network

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kvscope/kvscope/collectors/network/rdmatest"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
)

func TestRealProcesses(t *testing.T) {
	node := discovertest.NewNode(t)
	launcher := node.Start("vllm serve qwen")
	worker := launcher.Spawn("VLLM::Worker")
	processes := []model.Worker{{PID: launcher.PID}, {PID: worker.PID}}
	r := NewReader(node.Proc, t.TempDir(), nil)
	got, failure := r.Read(t.Context(), worker.PID, processes)
	if failure != nil || got.TCPFailure != nil || len(got.Processes) != 2 || got.Processes[1].TCP.ReceiveBytes == nil || got.PodTCP != (model.Traffic{}) {
		t.Errorf("got %+v, %v", got, failure)
	}
	worker.Exit()
	launcher.Exit()
	if _, failure := r.Read(t.Context(), worker.PID, processes); failure == nil || failure.Reason != model.ReasonNoProcess {
		t.Errorf("got %v, want no_process", failure)
	}
}

// No process has this number, so the made-up procfs is of another PID namespace.
const absentPID, absentFolder = 5000000, "5000000"

func TestWithoutItsSocketsThePodStandsIn(t *testing.T) {
	proc, sys := rdmatest.New(t), rdmatest.New(t)
	proc.Link(absentFolder+"/ns/net", "net:[2]")
	processes := []model.Worker{{PID: absentPID}}
	r := NewReader(proc.Path, sys.Path, nil)
	if _, failure := r.Read(t.Context(), absentPID, processes); failure == nil || failure.Reason != model.ReasonHidden {
		t.Errorf("with nothing to see: got %v, want hidden", failure)
	}

	proc.Write("1/net/netstat", "")
	proc.Write(absentFolder+"/net/netstat", "IpExt: InOctets OutOctets\nIpExt: 100 200")
	proc.Write(absentFolder+"/net/snmp6", "Ip6InOctets 1\nIp6OutOctets 2")
	vf := rdmatest.At(t, filepath.Join(proc.Path, absentFolder, "root/sys")).RoCE("vf")
	proc.Link(absentFolder+"/fd/3", "/dev/infiniband/"+vf.Verbs)
	var got model.Network
	for range devicesEvery {
		got, _ = r.Read(t.Context(), absentPID, processes)
	}
	if got.TCPFailure == nil || len(got.Ports) != 1 || len(got.Processes[0].Devices) != 1 || *got.PodTCP.ReceiveBytes != 101 || *got.PodTCP.TransmitBytes != 202 {
		t.Errorf("got %+v", got)
	}

	os.RemoveAll(filepath.Join(proc.Path, absentFolder, "net"))
	proc.Link(absentFolder+"/net", "../1/net")
	proc.Write("1/net/netstat", "IpExt: InOctets OutOctets\nIpExt: 100 200")
	got, _ = r.Read(t.Context(), absentPID, processes)
	if got.PodTCP != (model.Traffic{}) {
		t.Error("the node's traffic was taken for the pod's")
	}
}
