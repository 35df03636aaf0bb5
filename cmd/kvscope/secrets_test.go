package main

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/testenv"
)

var seed = flag.Uint64("seed", 1, "The seed with which secrets are planted.")

// Each secret is SECRET and a word for where it was put.
const (
	signedModel = "s3://SECRET_model_user:SECRET_model/password@bucket/qwen?X-Amz-Signature=SECRET_model_query"
	secretJSON  = `{"kv_connector":"NixlConnector","kv_role":"kv_consumer","engine_id":"SECRET_engine_id",` +
		`"kv_connector_extra_config":{"url":"redis://:SECRET_extra_url@cache","secret_key":"SECRET_extra_key","backends":["UCX","SECRET_backend"]}}`
	secretYAML = "model: " + signedModel + "\napi-key: SECRET_file_key\nhf-token: SECRET_file_token\nkv-transfer-config: '" + secretJSON + "'\n"
)

var secretEnviron = []string{
	"HF_TOKEN=SECRET_hf_variable", "VLLM_API_KEY=SECRET_api_variable", "AWS_ACCESS_KEY_ID=SECRET_aws_id", "AWS_SECRET_ACCESS_KEY=SECRET_aws_key",
	"HTTPS_PROXY=http://me:SECRET_proxy@proxy", "KUBERNETES_SERVICE_HOST=SECRET_cluster", "UCX_TLS=tcp",
}

// secretForms are how programs print a secret: under a name that nobody has listed, or under none.
var secretForms = []string{"%s", "password=b'%s'", "API key: %s", "api_keys=['%s']", "--password %s", "Authorization: Basic %s", "{'role': 'user', 'content': '%s'}", "\n%s"}

// secretLog has a secret in each kind of line that kvscope reads.
func secretLog(random *rand.Rand) string {
	plant := func(where string) string {
		return fmt.Sprintf(secretForms[random.IntN(len(secretForms))], "SECRET_"+where)
	}
	record := func(title, text string) string {
		prefix := fmt.Sprintf("(%s pid=7) ERROR 08-01 12:00:00 [worker.py:%d] ", title, 10+random.IntN(1e6))
		return prefix + strings.ReplaceAll(text, "\n", "\r\n"+prefix) + "\n"
	}
	traceback := func(heading, function, exception string) string {
		return record("Worker", heading+"\nTraceback (most recent call last):\n  File \"/home/SECRET_user/vllm/distributed/kv_transfer/worker.py\", line 5, in "+function+
			"\n    step("+plant("source")+")\n"+exception)
	}
	return record("APIServer", "non-default args: {'model': '"+signedModel+"', 'other': '"+plant("argument")+"'}") +
		record("APIServer", "NotImplementedError: Unknown part type: "+plant("prompt")) +
		traceback("Exception in thread nixl_handshake_listener:", "_nixl_handshake_listener", "OSError: cannot reach "+signedModel+" with "+plant("listener")) +
		traceback("Handshake with p failed", "add_remote_agent", "AssertionError: "+plant("handshake")) +
		traceback("WorkerProc hit an exception.", "get_finished", "KeyError: "+plant("crash")) +
		traceback("WorkerProc failed to start.", "__init__", "ValueError: "+plant("refusal")) +
		record("Worker", "RuntimeError: NIXL compatibility hash mismatch. Local: aa, Remote: bb. "+plant("known_exception")) +
		record("Worker", "backend creation failed for 'UCX' with "+plant("known_line")) +
		record("Worker", "NIXL transfer failure: transfer_failed | Context: {'request_id': 'r', 'extra': 'SECRET_context'}") +
		record("Worker", "Got invalid KVTransferParams: {'remote_host': 'SECRET_params', 'SECRET_key': 1}") +
		record("Worker", "store refused at redis://:SECRET_own_pattern@cache for "+plant("own_pattern"))
}

// The second pattern is careless: it matches the line with all the arguments.
const secretPatterns = `log_patterns:
  - {regex: 'store refused at (?P<address>\S+)', kind: misconfigured, cause: store_refused}
  - {regex: 'non-default args', kind: misconfigured, cause: restarted}`

func TestNoSecretIsShownOrSaved(t *testing.T) {
	t.Parallel()
	dir, node := t.TempDir(), discovertest.NewNode(t)
	node.Env = secretEnviron
	random := rand.New(rand.NewPCG(*seed, 0))
	engine := func(served string) *discovertest.Socket {
		return discovertest.Bind(t, anyPort).Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "vllm:num_requests_running{model_name=%q} 0\nvllm:lora_requests_info{running_lora_adapters=%q} 1\n", served, signedModel)
		}))
	}
	var ports []int
	for _, args := range []string{
		signedModel + " --api-key SECRET_api_key SECRET_second_key --hf-token=SECRET_hf_flag --kv-transfer-config " + secretJSON +
			` --speculative-config {"model":"https://me:SECRET_draft@host/m"} --kv-events-config {"endpoint":"tcp://me:SECRET_events@host:1"}`,
		"--config " + write(t, dir+"/vllm.yaml", secretYAML),
		"m --config " + write(t, dir+"/broken.yaml", "api-key: *SECRET_broken_yaml"),
		`m --kv-transfer-config {"kv_connector":SECRET_broken_json`,
		"m --kv-transfer-config.kv_connector NixlConnector --kv-transfer-config.kv_connector_extra_config.token SECRET_dotted",
	} {
		socket := engine(signedModel)
		node.Start("vllm serve %s --port %d", args, socket.Port).Hold(socket)
		ports = append(ports, socket.Port)
	}
	garbled := discovertest.Bind(t, anyPort).Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "vllm:num_requests_running{model_name=%q} many\n", signedModel)
	}))
	log, config := write(t, dir+"/vllm.log", ""), write(t, dir+"/kvscope.yml", secretPatterns)
	echo := discovertest.Bind(t, anyPort).Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprint(r.URL, r.Header), http.StatusUnauthorized)
	}))
	flags := fmt.Sprintf("--log.level debug --interval 100ms --path.procfs %s --config.file %s", node.Proc, config) +
		fmt.Sprintf(" --engine me:SECRET_url_password@127.0.0.1:%d?key=SECRET_url_query,name=logged,log=%s", ports[0], log) +
		fmt.Sprintf(" --engine 127.0.0.1:%d?key=SECRET_echoed_query,name=denied,token-file=%s", echo.Port, write(t, dir+"/token", "SECRET_token_file")) +
		fmt.Sprintf(" --engine 127.0.0.1:%d,name=garbled", garbled.Port) +
		fmt.Sprintf(" --engine me:SECRET_dead_password@127.0.0.1:%d?key=SECRET_dead_query,name=dead", discovertest.Bind(t, anyPort).Port)

	outputs := map[string]string{}
	keep := func(name string, p *process, proof ...string) {
		outputs[name] = p.stdout.String() + p.stderr.String()
		contains(t, outputs[name], proof...)
	}
	s, recorder := startServer(t, flags), start(t, "record %s/recording %s", dir, flags)
	s.logs("Reading a source.*source=logs")
	recorder.logs("Reading a source.*source=logs")
	recorded := func() (all string) {
		_ = filepath.WalkDir(dir+"/recording", func(path string, _ fs.DirEntry, _ error) error {
			content, _ := os.ReadFile(path)
			all += path + "\n" + string(content)
			return nil
		})
		return all
	}
	// Lines that come before a follower's first look are old, and raise nothing.
	testenv.Eventually(t, "the log's faults", func() bool {
		appendTo(t, log, secretLog(random))
		return strings.Contains(s.ask(http.MethodGet, "/api/v1/findings"), "KeyError: …") && strings.Count(recorded(), "store refused") >= len(secretForms)
	})
	s.logs("HTTP 401")
	s.logs("not Prometheus text")
	for _, path := range []string{"/", "/metrics", "/api/v1/findings", "/api/v1/engines", "/-/ready", "/-/healthy"} {
		outputs[path] = s.ask(http.MethodGet, path)
	}
	outputs["/-/reload"] = s.ask(http.MethodPost, "/-/reload")
	contains(t, outputs["/api/v1/engines"], "s3://bucket/qwen")
	s.stop()
	keep("serve", s.process, "not a YAML mapping")
	keep("record", recorder.signal(syscall.SIGINT).exits(0), "not the JSON that vLLM takes")
	outputs["the recording"] = recorded()
	contains(t, outputs["the recording"], "--model\ns3://bucket/qwen\n", "UCX_TLS=tcp")

	// A recording made by hand has the arguments, the environment and the log as they are.
	write(t, dir+"/by-hand/d/cmdline", strings.Join([]string{"vllm", "serve", signedModel, "--api-key", "SECRET_by_hand", "--kv-transfer-config", secretJSON}, "\n"))
	write(t, dir+"/by-hand/d/environ", strings.Join(secretEnviron, "\n"))
	write(t, dir+"/by-hand/d/0.log", secretLog(random))
	for _, form := range []string{"", " --json"} {
		doctor := start(t, "doctor --duration 300ms %s%s", flags, form)
		for _, command := range []string{"replay " + dir + "/recording", "replay " + dir + "/by-hand"} {
			keep(command+form, start(t, "%s --config.file %s%s", command, config, form).exits(1), "side_channel_listener_died")
		}
		_ = doctor.cmd.Wait()
		keep("doctor"+form, doctor, "denied")
	}

	for name, text := range outputs {
		if leaks := regexp.MustCompile(`(?i)SECRET_[a-z_]+`).FindAllString(text, -1); leaks != nil {
			t.Errorf("%s shows %q", name, slices.Compact(slices.Sorted(slices.Values(leaks))))
		}
	}
}
