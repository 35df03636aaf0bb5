package sglang

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/model"
)

func noFile(string) ([]byte, error) { return nil, errors.New("no such file") }

// parse also checks that what is published gives the same settings.
func parse(t *testing.T, line string, environ ...string) *engine.Command {
	t.Helper()
	argv := strings.Fields(line)
	if !syntax.IsLauncher(argv) {
		t.Fatalf("%s starts no server", line)
	}
	command := Adapter.Parse(argv, append(environ, "HOME=/root"), noFile)
	if diff := cmp.Diff(command.Settings, Adapter.Parse(command.Argv, command.Environ, noFile).Settings); diff != "" {
		t.Errorf("%s is published as %q: %s", line, command.Argv, diff)
	}
	return command
}

func TestAPrefillHasSGLangsDefaults(t *testing.T) {
	got := parse(t, "/usr/bin/python3 /usr/bin/sglang serve org/model --disaggregation-mode prefill --api-key secret")
	want := &model.Settings{
		Adapter: Name, Model: "org/model", Role: model.RolePrefill, ConnectorsKnown: true, WaitTimeout: 300 * time.Second,
		Connectors:     []model.Connector{{Name: "mooncake", Kind: model.ConnectorWritten, Transport: "Mooncake"}},
		TensorParallel: 1, PipelineParallel: 1, DataParallel: 1,
		Setup: model.Setup{
			AllArguments: true, AllVariables: true, MetricsOff: true, SideChannelHost: "127.0.0.1", SideChannelPort: 8998,
			Compat: model.Compat{Mode: model.ConnectorWritten, CacheDType: model.Auto},
		},
	}
	if diff := cmp.Diff(want, got.Settings); diff != "" {
		t.Error(diff)
	}
	if !got.OnlyLoopback || got.NoMetrics == nil || got.Listeners[0].Port != 30000 || slices.Contains(got.Argv, "secret") {
		t.Errorf("got %+v", got)
	}
}

func TestADecodeKeepsWhatItIsGiven(t *testing.T) {
	got := parse(t, "python -m sglang.launch_server --model m --served-model-name chat --tp 4 --pipeline-parallel-size=2 --host 0.0.0.0 --enable-metrics "+
		"--disaggregation-mode decode --disaggregation-transfer-backend nixl --disaggregation-ib-device mlx5_0 --page-size 64 --kv-cache-dtype fp8_e4m3 --dist-init-addr [fd00::1]:5000",
		"SGLANG_DISAGGREGATION_WAITING_TIMEOUT=60", "SGLANG_DISAGGREGATION_BOOTSTRAP_TIMEOUT=5", "UCX_NET_DEVICES=mlx5_1:1")
	want := &model.Settings{
		Adapter: Name, Model: "chat", Role: model.RoleDecode, ConnectorsKnown: true, WaitTimeout: time.Minute, Leader: "fd00::1",
		Connectors:     []model.Connector{{Name: "nixl", Kind: model.ConnectorWritten, Transport: "NIXL"}},
		TensorParallel: 4, PipelineParallel: 2, DataParallel: 1,
		Setup: model.Setup{
			AllArguments: true, AllVariables: true, UCX: true, UCXDevices: "mlx5_1:1",
			Compat: model.Compat{Mode: model.ConnectorWritten, BlockSize: 64, CacheDType: "fp8_e4m3"},
		},
	}
	if diff := cmp.Diff(want, got.Settings); diff != "" || got.OnlyLoopback || got.NoMetrics != nil {
		t.Errorf("%+v: %s", got, diff)
	}
}

func TestRoutersAndClientsAreNoServers(t *testing.T) {
	for _, line := range []string{"python3 -m sglang_router.launch_router --pd-disaggregation", "python3 -m sglang.bench_serving", "sglang generate", "bash -c sglang serve"} {
		if syntax.IsLauncher(strings.Fields(line)) {
			t.Errorf("%s is taken for a server", line)
		}
	}
}

func TestWhatAnUnreadFileMaySetIsUnknown(t *testing.T) {
	for _, line := range []string{"sglang serve --config a.yaml", "python3 -m dynamo.sglang --disagg-config a.yaml --disagg-config-key prefill"} {
		if s := parse(t, line).Settings; s.ConnectorsKnown || s.Setup.MetricsOff || s.TensorParallel != 0 {
			t.Errorf("%s gives %+v", line, s)
		}
	}
	if s := parse(t, "sglang serve m").Settings; !s.ServesAlone() {
		t.Errorf("without a mode it gives %+v", s)
	}
}

func TestCardsInEachOfTheirForms(t *testing.T) {
	for given, want := range map[string]string{
		"mlx5_1,mlx5_0": "mlx5_0,mlx5_1", `{"0":"mlx5_0,mlx5_1","1":"mlx5_1,mlx5_2"}`: "mlx5_0,mlx5_1,mlx5_2", "/etc/cards.json": "", "cards.json": "",
		"mlx5_0 --disaggregation-transfer-backend mooncake_tcp": "",
	} {
		if got := parse(t, "sglang serve m --disaggregation-mode decode --disaggregation-ib-device "+given).Settings.Setup.RDMADevices; got != want {
			t.Errorf("%s gives %q", given, got)
		}
	}
}

func TestOnlyTheLeaderOfAServerIsScraped(t *testing.T) {
	for arguments, want := range map[string]struct{ Tensor, Port int }{
		"--tp 2 --dp 2": {2, 30000},
		"--tp 16 --dp 4 --enable-dp-attention --nnodes 2 --node-rank 0": {4, 30000},
		"--tp 16 --dp 4 --enable-dp-attention --nnodes 2 --node-rank 1": {4, 0},
		"--tp 16 --nnodes 2 --node-rank 1":                              {16, 0},
		"--port 9000 --grpc-mode":                                       {1, 9001},
	} {
		command, got := parse(t, "sglang serve m "+arguments), want
		got.Tensor, got.Port = command.Settings.TensorParallel, 0
		if command.NoListener == nil {
			got.Port = command.Listeners[0].Port
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", arguments, diff)
		}
	}
}

func TestDynamoServesOnItsOwnPortAndChoosesTheBootstrapPort(t *testing.T) {
	got := parse(t, "python3 -m dynamo.sglang --model-path m --disaggregation-mode prefill --enable-metrics", "DYN_SYSTEM_PORT=9090")
	if got.Listeners[0].Port != 9090 || got.OnlyLoopback || !got.Settings.Setup.MayChoosePort || got.Settings.Role != model.RolePrefill {
		t.Errorf("got %+v with %+v", got, got.Settings)
	}
}

func TestAHostThatAPodsSpecHidesIsNotTakenForLoopback(t *testing.T) {
	script := "exec python3 -m sglang.launch_server --model-path m --disaggregation-mode prefill --port 8000 --host $POD_IP"
	got, portSure := Adapter.ParseContainer(launch.Container{Command: []string{"bash", "-c", script}})
	if got == nil || !portSure || got.OnlyLoopback || got.Settings.Setup.SideChannelHost != "" || got.Settings.Role != model.RolePrefill {
		t.Errorf("got %+v, %t", got, portSure)
	}
}
