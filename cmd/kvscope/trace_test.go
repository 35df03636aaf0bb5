package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestTracedTransfersAreExportedJudgedAndReplayed(t *testing.T) {
	t.Parallel()
	worker := ebpftest.Start(t, ebpftest.Options{})
	idle := simulate.NewLive(1, simulate.Deployment{}, simulate.Workload{})
	config := "--config.file " + write(t, t.TempDir()+"/kvscope.yml", "thresholds: {hung_seconds: 2}")
	flags := fmt.Sprintf("--no-discover --interval 100ms %s --engine 127.0.0.1:%d,name=d,pool=p,pid=%d",
		config, discovertest.Bind(t, anyPort).Serve(idle.Decode()).Port, worker.PID)
	s, folder := startServer(t, flags), t.TempDir()+"/r"
	recorder := start(t, "record %s %s", flags, folder)
	s.logs("Reading a source.*source=ebpf")
	recorder.logs("Reading a source.*source=ebpf")

	worker.Transfer(ebpftest.Transfers{Peer: "a", Count: 1000, Descriptors: 40, Size: 100, Adjacent: 4})
	worker.Transfer(ebpftest.Transfers{Peer: "b", Outcome: ebpftest.Hang})
	const ofA = `{engine="d",operation="read",peer="a",pool="p"} `
	contains(t, s.exports(`kvscope_finding{cause="transfer_hung",engine="d",kind="transfer_failed"`),
		"kvscope_nixl_descriptors_total"+ofA+"40000\n", "kvscope_nixl_merged_descriptors_total"+ofA+"10000\n",
		`kvscope_nixl_open_transfers{engine="d",pool="p"} 1`,
		"kvscope_nixl_transfer_bytes_total"+ofA+"4e+06\n", "kvscope_nixl_transfers_total"+ofA+"1000\n")
	contains(t, s.ask(http.MethodGet, "/api/v1/findings"), "1 transfer open with b")

	lines := func() int {
		content, _ := os.ReadFile(filepath.Join(folder, "d", "trace.jsonl"))
		return strings.Count(string(content), "\n")
	}
	soFar := lines()
	testenv.Eventually(t, "the recorder to see the same", func() bool { return lines() > soFar+2 })
	recorder.signal(syscall.SIGINT).exits(0)
	contains(t, start(t, "replay %s %s", config, folder).exits(1).stdout.String(), "transfer_failed / transfer_hung", "open with b")

	// The engine outlives kvscope, however that ends.
	s.signal(syscall.SIGKILL).exits(-1)
	worker.Finish(ebpftest.Succeed)
	if reply := worker.Try(ebpftest.Transfers{Count: 10}); !strings.HasPrefix(reply, "ok") {
		t.Errorf("after kvscope was killed: %s", reply)
	}
}
