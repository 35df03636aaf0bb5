package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

// doctorSays returns doctor's output. Its look is short, and on a stalled machine may end before a source has answered.
func doctorSays(t *testing.T, code int, flags string, parts ...string) string {
	t.Helper()
	const attempts = 4
	var p *process
	for range attempts {
		p = start(t, "doctor %s", flags)
		lacking := func(part string) bool { return !strings.Contains(p.stdout.String(), part) }
		_ = p.cmd.Wait()
		if p.cmd.ProcessState.ExitCode() == code && !slices.ContainsFunc(parts, lacking) {
			break
		}
	}
	contains(t, p.exits(code).stdout.String(), parts...)
	return p.stdout.String()
}

func TestDoctorOnAnEmptyNode(t *testing.T) {
	t.Parallel()
	contains(t, start(t, "doctor --path.procfs %s", t.TempDir()).exits(0).stdout.String(), "No vLLM or SGLang engine was found", "--engine")
	contains(t, start(t, "doctor --json --path.procfs %s", t.TempDir()).exits(0).stdout.String(), `"findings": []`, `"engines": []`, `"doubts": []`)
}

func TestDoctorDoesNotCallAnUnreadableEngineHealthy(t *testing.T) {
	t.Parallel()
	p := start(t, "doctor --duration 1s --no-discover --engine 127.0.0.1:%d,name=d", discovertest.Bind(t, anyPort).Port).exits(2)
	contains(t, p.stdout.String(), "nothing", "no sign of health", "To see more", "cannot read metrics", "refused", "pid=")
	contains(t, p.stderr.String(), "the metrics of d cannot be read (unreachable)")
}

func TestDoctorsJSONSaysWhatWasNotJudged(t *testing.T) {
	t.Parallel()
	p := start(t, "doctor --json --duration 1s --no-discover --engine 127.0.0.1:%d,name=d", discovertest.Bind(t, anyPort).Port).exits(2)
	var reply struct{ Doubts []string }
	must(t, json.Unmarshal([]byte(p.stdout.String()), &reply))
	contains(t, fmt.Sprint(reply.Doubts), "On d: cannot tell whether KV is handed over")
}

func TestDoctorFindsAStopFromBeforeItLooked(t *testing.T) {
	t.Parallel()
	live := simulate.NewLive(1, simulate.Deployment{}, workload)
	setFault(live, simulate.ParamsNotIssued)
	port := discovertest.Bind(t, anyPort).Serve(live.Decode()).Port
	var reply struct {
		Findings []struct{ Engine, Kind string }
		Engines  []struct{ Engine, Role string }
	}
	said := doctorSays(t, 1, fmt.Sprintf("--json --duration 3s --no-discover --engine 127.0.0.1:%d,name=d,role=decode", port))
	must(t, json.Unmarshal([]byte(said), &reply))
	if got := fmt.Sprint(reply); got != "{[{d transfer_stopped}] [{d decode}]}" {
		t.Errorf("got %s", got)
	}
}

// serveDecode returns the flags for a decode that has received KV, and now has the fault.
func serveDecode(t *testing.T, load simulate.Workload, fault simulate.Fault) string {
	live := simulate.NewLive(1, simulate.Deployment{}, workload)
	testenv.Eventually(t, "some transfers", func() (enough bool) {
		live.Do(func(p *simulate.Pair) { enough = p.Decode.Received > 20 })
		return enough
	})
	live.Do(func(p *simulate.Pair) { p.Workload = load })
	setFault(live, fault)
	testenv.Eventually(t, "the last transfer", func() (done bool) {
		live.Do(func(p *simulate.Pair) { done = fault == simulate.None || p.Now().Sub(p.LastTransfer()) > time.Second })
		return done
	})
	return fmt.Sprintf("--no-discover --engine 127.0.0.1:%d,name=d,role=decode", discovertest.Bind(t, anyPort).Serve(live.Decode()).Port)
}

func TestDoctorNeverSaysNothingFoundOfADecodeAlone(t *testing.T) {
	t.Parallel()
	thin, short := workload, workload
	thin.Rate, short.ShortShare, short.SkipBelow = 1, 1, 100
	for name, test := range map[string]struct {
		load     simulate.Workload
		fault    simulate.Fault
		duration string
		code     int
		says     string
	}{
		"it waits for a stop in thin traffic": {thin, simulate.ParamsNotForwarded, "", 1, "transfer_stopped"},
		"too short a look decides nothing":    {short, simulate.ParamsNotForwarded, "--duration 2s", 2, "cannot tell whether KV still arrives"},
		"KV arrives":                          {workload, simulate.None, "--duration 2s", 0, "cannot tell whether some is lost"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lacks(t, doctorSays(t, test.code, test.duration+" "+serveDecode(t, test.load, test.fault), test.says), "Nothing found")
		})
	}
}

func TestDoctorFitsEightFaultyEnginesOnOneScreen(t *testing.T) {
	t.Parallel()
	node := discovertest.NewNode(t)
	node.Env = []string{"KUBERNETES_SERVICE_HOST=example", "UCX_TLS=cuda_copy", "NCCL_IB_HCA=mlx5_0"}
	for range 8 {
		node.Env = append(node.Env, fmt.Sprint("VLLM_NIXL_SIDE_CHANNEL_PORT=", discovertest.Bind(t, anyPort).Port))
		node.Start(`vllm serve qwen --port %d --kv-transfer-config {"kv_connector":"NixlConnector","kv_role":"kv_producer"}`, discovertest.Bind(t, anyPort).Port)
	}
	screen := doctorSays(t, 1, fmt.Sprintf("--duration 2s --path.procfs %s --path.sysfs %s", node.Proc, t.TempDir()),
		"ENGINE", "side_channel_on_loopback  on all engines", "ucx_no_control_channel", "Also", "nccl_settings_ignored",
		"To see more", "On all engines", "RDMA port is in sight")
	lacks(t, screen, "read rdma")
	if lines := strings.Count(screen, "\n"); lines > 45 {
		t.Errorf("it takes %d lines:\n%s", lines, screen)
	}
}
