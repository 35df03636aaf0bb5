package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kvscope/kvscope/collectors/gpu/nvml/nvmltest"
	"github.com/kvscope/kvscope/collectors/network/rdmatest"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

// pod is a process in a network namespace of its own.
type pod struct {
	pid     int
	orders  io.Writer
	replies *bufio.Reader
}

func startPod(t *testing.T) *pod {
	cmd := exec.CommandContext(t.Context(), testenv.AnyPython(t), "testdata/pod.py")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	orders, err := cmd.StdinPipe()
	must(t, err)
	replies, err := cmd.StdoutPipe()
	must(t, err)
	if err := cmd.Start(); err != nil {
		testenv.Missing(t, "a network namespace cannot be made here: %v", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return &pod{cmd.Process.Pid, orders, bufio.NewReader(replies)}
}

func (p *pod) ip(t *testing.T, commands ...string) {
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "nsenter"), "-n", "-t", strconv.Itoa(p.pid), testenv.Program(t, "ip"), "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	if output, err := cmd.CombinedOutput(); err != nil {
		testenv.Missing(t, "pods cannot be connected here: %v: %s", err, output)
	}
}

// do returns a wait for the order's end. A pod that has died shows as bytes that never come.
func (p *pod) do(order ...any) (wait func()) {
	fmt.Fprintln(p.orders, order...)
	return func() { _, _ = p.replies.ReadString('\n') }
}

// wiredDecode is a simulated decode whose KV really crosses between two pods, or else is counted on an RDMA port.
type wiredDecode struct {
	flags string
	live  *simulate.Live
	port  *rdmatest.Port
}

func startWiredDecode(t *testing.T, fault simulate.Fault) *wiredDecode {
	prefill, decode := startPod(t), startPod(t)
	prefill.ip(t, fmt.Sprint("link add kv type veth peer name kv netns ", decode.pid), "address add 192.0.2.1/24 dev kv", "link set kv up")
	decode.ip(t, "address add 192.0.2.2/24 dev kv", "link set kv up")
	prefill.do("listen")()
	decode.do("connect")()
	prefill.do("accept")()

	sys, gpu := rdmatest.New(t), nvmltest.NewGPU(0, nvmltest.Hopper)
	gpu.PIDs = []int{decode.pid}
	driver := nvmltest.New(t, gpu)
	d := &wiredDecode{port: sys.InfiniBand("mlx5_0"), live: simulate.NewLive(1, simulate.Deployment{}, simulate.Workload{Rate: 15, MinTokens: 8, MaxTokens: 16})}
	setFault(d.live, fault)

	var moving sync.Mutex
	var sent float64
	page := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		moving.Lock()
		defer moving.Unlock()
		d.live.Do(func(p *simulate.Pair) {
			received := decode.do("receive", int(p.TCPBytes-sent))
			prefill.do("send", int(p.TCPBytes-sent))()
			received()
			sent = p.TCPBytes
			d.port.SetBytes(0, uint64(p.RDMABytes))
			driver.Update(func(n *nvmltest.Node) { n.GPUs[0].Links[0].Receive = 50 * uint64(p.TCPBytes+p.RDMABytes) })
			_, _ = w.Write(p.Decode.Page())
		})
	})
	d.flags = fmt.Sprintf("--no-discover --interval 500ms --path.sysfs %s --collector.nvml.library %s --engine 127.0.0.1:%d,name=d,pool=p,role=decode,pid=%d",
		sys.Path, driver.Path, discovertest.Bind(t, anyPort).Serve(page).Port, decode.pid)
	return d
}

func TestKVOverTCPBesideAnIdleRDMAPort(t *testing.T) {
	t.Parallel()
	d := startWiredDecode(t, simulate.OverTCP)
	s, folder := startServer(t, d.flags), t.TempDir()+"/r"
	defer s.stop()
	recorder := start(t, "record %s %s", d.flags, folder)
	contains(t, s.exports(`kvscope_finding{cause="tcp_fallback",engine="d",kind="transport_degraded"`),
		`kvscope_engine_gpu_info{engine="d",gpu="GPU-0"`, `kvscope_kv_path_carried_ratio{engine="d",link="rdma",pool="p"} 0`+"\n",
		`kvscope_nvlink_receive_bytes_total{gpu="GPU-0"}`, `kvscope_rdma_receive_bytes_total{device="mlx5_0"`)
	contains(t, s.ask(http.MethodGet, "/api/v1/findings"), "has ridden TCP", "rdma 0.00", "mlx5_0:1")

	testenv.Eventually(t, "the recording to show the same", func() bool {
		if _, err := os.Stat(filepath.Join(folder, "_node", "gpus.jsonl")); err != nil {
			return false
		}
		time.Sleep(time.Second) // each attempt is a process
		replay := start(t, "replay %s", folder)
		_ = replay.cmd.Wait()
		return strings.Contains(replay.stdout.String(), "tcp_fallback") && strings.Contains(replay.stdout.String(), "nvlink")
	})
	recorder.signal(syscall.SIGINT).exits(0)
}

func TestKVOverRDMABesideBusyNVLink(t *testing.T) {
	t.Parallel()
	d := startWiredDecode(t, simulate.None)
	s := startServer(t, d.flags)
	defer s.stop()
	page := s.exports(`kvscope_kv_path_info{engine="d",path="rdma"`)
	contains(t, page, `kvscope_kv_path_carried_ratio{engine="d",link="nvlink"`, `kvscope_kv_path_link_rate_bytes_per_second{engine="d",pool="p"} 5e+10`)
	lacks(t, page, `severity="warning"`)

	downs := uint64(0)
	testenv.Eventually(t, "a flapping link to be raised", func() bool {
		downs++
		d.live.Do(func(*simulate.Pair) { d.port.Set("link_downed", downs%200) })
		return strings.Contains(s.ask(http.MethodGet, "/metrics"), `kvscope_finding{cause="rdma_link_downed",engine="d",kind="link_unhealthy"`)
	})
	lacks(t, s.stderr.String(), "tcp_fallback")
}
