package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

func appendTo(t *testing.T, path, text string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer file.Close()
	_, err = file.WriteString(text)
	must(t, err)
}

func logLine(title, message string) string {
	return fmt.Sprintf("(%s pid=7) ERROR 08-01 12:00:00 [worker.py:1] %s\n", title, message)
}

func ucxLine(level, message string) string {
	return fmt.Sprintf("[1785585600.000000] [node:7    :0]   ucp_context.c:1 UCX  %s %s\n", level, message)
}

func lateRead(title, id string) string {
	return logLine(title, "Releasing expired KV blocks for request "+id) + logLine(title, "Potentially invalid KV blocks for unrecognized request "+id)
}

// idleEngines serves the page of a server with so many data-parallel engines, and returns its port.
func idleEngines(t *testing.T, engines int) int {
	return discovertest.Bind(t, anyPort).Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for rank := range engines {
			fmt.Fprintf(w, "vllm:num_requests_running{model_name=\"m\",engine=\"%d\"} 0\n", rank)
		}
	})).Port
}

// untimed lists the findings in a JSON text, without what depends on when they were raised.
func untimed(t *testing.T, text string) (findings []string) {
	var list struct{ Findings []model.Finding }
	must(t, json.Unmarshal([]byte(strings.TrimPrefix(text, "200 OK")), &list))
	for _, f := range list.Findings {
		findings = append(findings, fmt.Sprintln(f.Engine, f.Kind, f.Cause, f.Severity, f.ClearedAt, f.Remedy, f.Evidence[1:]))
	}
	return slices.Sorted(slices.Values(findings))
}

func TestLoggedFaultsAreRaisedAndReplayed(t *testing.T) {
	t.Parallel()
	dir, node := t.TempDir(), discovertest.NewNode(t)
	const longAgo = "2020-01-01T00:00:00Z stdout F "
	log := write(t, dir+"/vllm.log", longAgo+logLine("Worker_DP0", "NIXL compatibility hash mismatch")+
		longAgo+"backend creation failed for 'UCX'\n"+longAgo+"UCX WARN network device 'mlx5_9:1' is not available\n")
	config := write(t, dir+"/kvscope.yml", `log_patterns:
  - {regex: 'fabric key refused by (?P<peer>\S+)', kind: handshake_failed, cause: key_refused, remedy: Renew the key.}`)
	flags := fmt.Sprintf("--no-discover --interval 1s --config.file %s --engine 127.0.0.1:%d,name=d,pool=p,log=%s", config, idleEngines(t, 3), log)

	s, recorder := serve(t, node, "%s", flags), start(t, "record %s %s/r", flags, dir)
	defer s.stop()
	recorder.logs("Reading a source.*source=logs")
	page := s.exports(`kvscope_finding{cause="ucx_device_unavailable",engine="d/dp0",kind="misconfigured",pool="p",severity="info"}`)
	lacks(t, page, "compat_hash_mismatch")

	mismatch := logLine("Worker_DP1", "Handshake with prefill-1 failed") + logLine("Worker_DP1", "RuntimeError: NIXL compatibility hash mismatch. Local: aaa, Remote: bbb.")
	appendTo(t, log, mismatch+lateRead("Worker_DP0", "cmpl-late")+logLine("Worker_DP2", "fabric key refused by prefill-2")+"a prompt's secret\n")
	page = s.exports(`kvscope_finding{cause="key_refused",engine="d/dp2"`)
	contains(t, page,
		`kvscope_finding{cause="compat_hash_mismatch",engine="d/dp1"`,
		`kvscope_finding{cause="read_after_expiry",engine="d/dp0",kind="blocks_stranded",pool="p",severity="critical"}`,
		`kvscope_log_failures_total{cause="compat_hash_mismatch",engine="d/dp1",kind="handshake_failed",peer="prefill-1",pool="p"} 1`,
		`kvscope_log_failures_total{cause="key_refused",engine="d/dp2",kind="handshake_failed",peer="prefill-2",pool="p"} 1`)
	lacks(t, page, "cmpl-late")
	live := s.ask(http.MethodGet, "/api/v1/findings")
	contains(t, live, "cmpl-late", "Renew the key.")

	pages := func() int {
		files, _ := filepath.Glob(dir + "/r/d/metrics/*.prom")
		return len(files)
	}
	enough := pages() + 2
	testenv.Eventually(t, "the recorder to catch up", func() bool { return pages() >= enough })
	recorder.signal(syscall.SIGINT).exits(0)
	replayed := start(t, "replay --json --config.file %s %s/r", config, dir).exits(1).stdout.String()
	if diff := cmp.Diff(untimed(t, live), untimed(t, replayed)); diff != "" {
		t.Errorf("(-live +replayed):\n%s", diff)
	}
	kept, err := os.ReadFile(dir + "/r/d/0.log")
	must(t, err)
	lacks(t, string(kept), "secret")
}

func TestStormIsSkippedAndCounted(t *testing.T) {
	if testing.Short() {
		t.Skip("writes and reads a large log")
	}
	t.Parallel()
	log := write(t, t.TempDir()+"/vllm.log", "")
	s := serve(t, discovertest.NewNode(t), "--no-discover --interval 100ms --engine 127.0.0.1:%d,name=d,pool=p,log=%s", idleEngines(t, 1), log)
	defer s.stop()
	const nothingSkipped = `kvscope_log_skipped_bytes_total{engine="d",pool="p"} 0` + "\n"
	s.exports(nothingSkipped)

	noise := logLine("Worker", "Transfer failed with state ERR "+strings.Repeat("x", 100))
	write(t, log, strings.Repeat(noise, 100<<20/len(noise))+lateRead("Worker", "cmpl-last"))
	lacks(t, s.exports(`kvscope_finding{cause="read_after_expiry"`), nothingSkipped)
}
