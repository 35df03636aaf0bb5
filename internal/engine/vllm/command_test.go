package vllm

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
)

// parse reads a command line as a shell would. Leading NAME=value words are the
// environment, ' stands for ", and file is the content of c.yaml.
func parse(line, file string) *engine.Command {
	argv := strings.Split(strings.ReplaceAll(line, "'", `"`), " ")
	var environ []string
	for len(argv) > 0 && strings.Contains(argv[0], "=") {
		environ, argv = append(environ, argv[0]), argv[1:]
	}
	return Adapter.Parse(argv, environ, func(path string) ([]byte, error) {
		if path != "c.yaml" {
			return nil, fs.ErrNotExist
		}
		return []byte(file), nil
	})
}

// checkSettings also checks that the published form reads the same.
func checkSettings(t *testing.T, command *engine.Command, want *model.Settings) {
	t.Helper()
	if diff := cmp.Diff(want, command.Settings, cmpopts.IgnoreTypes(model.Setup{})); diff != "" {
		t.Errorf("settings (-want +got):\n%s", diff)
	}
	published := Adapter.Parse(command.Argv, command.Environ, func(string) ([]byte, error) { return nil, fs.ErrNotExist })
	if diff := cmp.Diff(command.Settings, published.Settings); diff != "" {
		t.Errorf("settings from %q (-want +got):\n%s", command.Argv, diff)
	}
}

// plain returns the settings of "vllm serve m", changed.
func plain(change func(*model.Settings)) *model.Settings {
	settings := &model.Settings{Adapter: Name, Model: "m", ConnectorsKnown: true, TensorParallel: 1, PipelineParallel: 1, DataParallel: 1}
	change(settings)
	return settings
}

func TestIsLauncher(t *testing.T) {
	for line, want := range map[string]bool{
		"vllm serve m": true,
		"/usr/bin/python3.12 /usr/local/bin/vllm serve m":          true,
		"python -u -X dev -m vllm.entrypoints.openai.api_server":   true,
		"python -mvllm.entrypoints.cli.main serve m":               true,
		"python /src/vllm/entrypoints/openai/api_server.py":        true,
		"python3 -m dynamo.vllm --model m":                         true,
		"bash -c vllm serve m":                                     false,
		"tini -- vllm serve m":                                     false,
		"uv run vllm serve m":                                      false,
		"sudo python -m vllm.entrypoints.openai.api_server":        false,
		"nsys profile vllm serve m":                                false,
		"python supervise.py vllm serve m":                         false,
		"python -c vllm serve":                                     false,
		"vim /src/vllm/entrypoints/openai/api_server.py":           false,
		"vllm bench serve":                                         false,
		"notvllm serve m":                                          false,
		"python3 -m dynamo.frontend":                               false,
		"python3 -m other.launch_server --disaggregation-mode agg": false,
		"VLLM::EngineCore":                                         false,
		"python":                                                   false,
		"":                                                         false,
	} {
		if got := syntax.IsLauncher(strings.Fields(line)); got != want {
			t.Errorf("IsLauncher(%q) = %v", line, got)
		}
	}
}

func TestSettings(t *testing.T) {
	type s = model.Settings
	for line, change := range map[string]func(*s){
		"vllm serve m":                            func(*s) {},
		"vllm serve --model=m":                    func(*s) {},
		"/opt/dynamo/vllm serve m":                func(*s) {},
		"vllm serve /w --served-model-name m two": func(*s) {},
		"vllm serve m --served-model-name=":       func(*s) {},
		"vllm serve m -tp 4 -pp=2":                func(w *s) { w.TensorParallel, w.PipelineParallel = 4, 2 },
		"vllm serve m --tensor_parallel_size=4":   func(w *s) { w.TensorParallel = 4 },
		"vllm serve m -tp 2 --tensor-parallel 8":  func(w *s) { w.TensorParallel = 8 },
		"vllm serve m -tp 4\n":                    func(w *s) { w.TensorParallel = 4 },
		"vllm serve m -tp $TP -pp 5000":           func(w *s) { w.TensorParallel, w.PipelineParallel = 0, 0 },

		"VLLM_NIXL_ABORT_REQUEST_TIMEOUT=90\n vllm serve m": func(w *s) { w.AbortTimeout = 90 * time.Second },
		"VLLM_NIXL_ABORT_REQUEST_TIMEOUT=NaN vllm serve m":  func(*s) {},
		// Another program may have its settings anywhere.
		"python app.py --model m -tp 2": func(w *s) { *w = s{Adapter: Name, Model: "m", TensorParallel: 2} },
	} {
		t.Run(line, func(t *testing.T) { checkSettings(t, parse(line, ""), plain(change)) })
	}
}

func TestDataParallelRanks(t *testing.T) {
	for flags, want := range map[string][]int{
		"":                       {0, 1, 2, 3},
		"-dpl 2":                 {0, 1, 2, 3}, // the leader reports for the headless nodes
		"--data-parallel-rank 3": {3},
		"--data-parallel-external-lb --nnodes 8 --node-rank 4": {2},
		"-dpl 2 --data-parallel-start-rank 2":                  {2, 3},
		"-dpl 2 -dph":                                          {0, 1},
		"-dph -n 2 -r 1":                                       {2, 3},
		"-dpl 2 -dph --no-data-parallel-hybrid-lb":             {0, 1, 2, 3},
		"-dpl 2 -dpm -r 1":                                     {2, 3},
	} {
		t.Run(flags, func(t *testing.T) {
			checkSettings(t, parse("vllm serve m -dp 4 "+flags, ""), plain(func(s *model.Settings) { s.DataParallel, s.DataParallelRanks = 4, want }))
		})
	}
}

func TestListeners(t *testing.T) {
	for _, tc := range []struct {
		line   string
		want   []engine.Listener
		reason model.Reason
	}{
		{line: "VLLM_PORT=5000 vllm serve m", want: []engine.Listener{{Port: 8000}}},
		{line: "vllm serve m --port 1 --port=8200 --ssl_certfile c.pem", want: []engine.Listener{{Port: 8200, TLS: true}}},
		{line: "vllm serve m --ssl-certfile= --uds None", want: []engine.Listener{{Port: 8000}}},
		{line: "vllm serve m --uds /run/v.sock", want: []engine.Listener{{Port: 8000, UnixSocket: "/run/v.sock"}}},
		{line: "vllm serve m -dp 4 -dpl 2 -dpm --port 9000", want: []engine.Listener{{Port: 9000}, {Port: 9001}}},
		{line: "DYN_SYSTEM_PORT=9090 python -m dynamo.vllm", want: []engine.Listener{{Port: 9090}}},
		{line: "DYN_SYSTEM_PORT=-1 python -m dynamo.vllm", reason: model.ReasonHidden},
		{line: "python -m dynamo.vllm --port 8000", reason: model.ReasonHidden},
		{line: "vllm serve m --headless", reason: model.ReasonNoHTTP},
		{line: "vllm serve m --grpc", reason: model.ReasonNoHTTP},
	} {
		command := parse(tc.line, "")
		got, failure := command.Listeners, command.NoListener
		if !cmp.Equal(got, tc.want) || failure != nil && failure.Reason != tc.reason {
			t.Errorf("%s: got %v and %#v, want %v and %q", tc.line, got, failure, tc.want, tc.reason)
		}
	}
}

func TestTitlePrefix(t *testing.T) {
	for line, want := range map[string]string{"vllm serve": "VLLM::", "VLLM_PROCESS_NAME_PREFIX=LLM vllm serve": "LLM::"} {
		if got := parse(line, "").TitlePrefix; got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestNoSecretIsPublished(t *testing.T) {
	const file = "api-key: SECRET\nkv-transfer-config:\n  kv_connector_extra_config: {password: SECRET}\n"
	for _, tc := range []struct{ line, file string }{
		{line: "HF_TOKEN=SECRET VLLM_API_KEY=SECRET vllm serve m"},
		{line: "vllm serve --api-key SECRET SECRET --hf-token=SECRET --model m"},
		{line: "vllm serve --port --api-key SECRET --served-model-name --hf-token SECRET"},
		{line: "vllm serve m --ssl-certfile /SECRET --uds /SECRET --headless=SECRET"},
		{line: "vllm serve m --kv-transfer-config {'kv_connector_extra_config':{'url':'redis://u:SECRET@h','connectors':[{'key':'SECRET'}]}}"},
		{line: "vllm serve m --kv-transfer-config {'kv_connector_extra_config':{'kv_lease_duration':['SECRET'],'bidirectional_kv_xfer':'SECRET'}}"},
		{line: "vllm serve m --kv-transfer-config.kv_connector_extra_config.token SECRET"},
		{line: "vllm serve m --kv-transfer-config {'broken':SECRET"},
		{line: "python app.py SECRET -r SECRET --port SECRET"},
		{line: "vllm serve m --config c.yaml", file: file},
		{line: "vllm serve m --config c.yaml", file: "api-key: *SECRET"},
	} {
		command := parse(tc.line, tc.file)
		if published := fmt.Sprint(command.Argv, command.Environ, command.Settings, command.Problem); strings.Contains(published, "SECRET") {
			t.Errorf("%s\npublishes %s", tc.line, published)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("vllm serve m -tp 2 -dp 4 -dpl 2 -dpm --kv-transfer-config "+multi, "")
	f.Add("vllm serve --config c.yaml --kv-transfer-config.kv_connector_extra_config.kv_lease_duration=60", "port: 1\nserved-model-name: [a, b]\n")
	f.Add(" -dpl 2 -dpm", "")
	f.Add("python app.py --config c.yaml", "kv-transfer-config: {kv_connector: NixlConnector}\nheadless: no\n")
	f.Add("VLLM_NIXL_ABORT_REQUEST_TIMEOUT=5 python -m dynamo.vllm --connector kvbm nixl --is-prefill-worker", "")
	f.Fuzz(func(t *testing.T, line, file string) {
		command := parse(line, file)
		settings := command.Settings
		checkSettings(t, command, settings)
		// A recording has a line for each, and discovery pairs listeners with the ranks that are known.
		if published := strings.Join(append(command.Argv, command.Environ...), " "); strings.ContainsAny(published, "\r\n\x00") {
			t.Errorf("a line break in %q", published)
		}
		listeners, ranks := command.Listeners, settings.DataParallelRanks
		if len(listeners) > 1 && len(ranks) > 0 && len(listeners) != len(ranks) {
			t.Errorf("%d listeners for the ranks %v", len(listeners), ranks)
		}
	})
}
