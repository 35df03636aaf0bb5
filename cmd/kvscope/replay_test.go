package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

const consumer = `--kv-transfer-config={"kv_connector":"NixlConnector","kv_role":"kv_consumer","kv_connector_extra_config":{"token":"SECRET"}}`

// recordingOf is recordingOfBoth without prefill.
func recordingOf(t *testing.T, faults ...simulate.Fault) string {
	dir := recordingOfBoth(t, faults...)
	must(t, os.RemoveAll(dir+"/prefill"))
	return dir
}

// recordingOfBoth writes a recording of a pair, with some scrapes under each fault in turn.
func recordingOfBoth(t *testing.T, faults ...simulate.Fault) string {
	dir := t.TempDir()
	write(t, dir+"/decode/cmdline", "vllm\nserve\n"+consumer)
	pair := simulate.NewPair(1, time.Unix(1_800_000_000, 0), simulate.Deployment{}, workload)
	for _, fault := range faults {
		pair.SetFault(fault, 1)
		for range 4 {
			pair.Advance(5 * time.Second)
			write(t, fmt.Sprintf("%s/decode/metrics/%d.prom", dir, pair.Now().UnixMilli()), string(pair.Decode.Page()))
			write(t, fmt.Sprintf("%s/prefill/metrics/%d.prom", dir, pair.Now().UnixMilli()), string(pair.Prefill.Page()))
		}
	}
	return dir
}

// buried moves a recording some folders down, and returns the top one.
func buried(t *testing.T, recording string) string {
	top := t.TempDir()
	must(t, os.MkdirAll(top+"/ticket/files", 0o700))
	must(t, os.Rename(recording, top+"/ticket/files/take"))
	return top
}

func TestReplay(t *testing.T) {
	t.Parallel()
	healthy, broken := recordingOf(t, simulate.None), recordingOf(t, simulate.None, simulate.ParamsNotIssued)
	damaged := recordingOf(t)
	write(t, damaged+"/decode/metrics/1800000000000.prom", "<html>")
	keptFor := recordingOf(t, simulate.None)
	write(t, keptFor+"/recording.json", `{"findings":[{"engine":"decode","kind":"transfer_slow","cause":"undetermined","raised_at":"2027-01-15T08:00:00Z"}]}`)
	for name, test := range map[string]struct {
		args string
		code int
		says string
	}{
		"healthy":                      {healthy, 0, "KV arrives, but cannot tell whether some is lost: no prefill"},
		"a healthy pair":               {recordingOfBoth(t, simulate.None), 0, "Nothing found"},
		"a broken pair":                {recordingOfBoth(t, simulate.None, simulate.ParamsNotIssued), 1, "CRITICAL  transfer_stopped / params_not_issued"},
		"healthy as JSON":              {healthy + " --json", 0, `"findings": []`},
		"muted":                        {broken + " --config.file " + write(t, t.TempDir()+"/kvscope.yml", "mute: [transfer_stopped]"), 0, "MUTED  transfer_stopped"},
		"broken":                       {broken, 1, "WARNING  transfer_stopped"},
		"mended":                       {recordingOf(t, simulate.None, simulate.ParamsNotIssued, simulate.None) + " --json", 1, `"cleared_at": "2027-`},
		"damaged":                      {damaged, 2, "damaged"},
		"without pages":                {recordingOf(t) + " --json", 0, "nothing was judged"},
		"not a recording":              {t.TempDir(), 2, "not a recording"},
		"two folders down":             {buried(t, recordingOf(t, simulate.None, simulate.ParamsNotIssued)), 1, "WARNING  transfer_stopped"},
		"one path without a recording": {healthy + " " + t.TempDir(), 2, "not a recording"},
		"kept for a finding":           {keptFor, 2, "decode: transfer_slow / undetermined was raised live at 2027-01-15 08:00:00 UTC, and the replay does not repeat it"},
		"absent":                       {t.TempDir() + "/absent", 2, "absent"},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, "replay %s", test.args).exits(test.code)
			contains(t, p.stdout.String()+p.stderr.String(), test.says)
		})
	}
}

func TestReplayLeadsWithAMendedFaultAndNotWithARemarkThatStands(t *testing.T) {
	t.Parallel()
	dir := recordingOfBoth(t, simulate.None, simulate.ParamsNotIssued, simulate.None, simulate.None)
	write(t, dir+"/decode/cmdline", "vllm\nserve\n"+strings.Replace(consumer, "{", `{"kv_load_failure_policy":"recompute",`, 1))

	var replayed struct{ Findings []model.Finding }
	must(t, json.Unmarshal([]byte(start(t, "replay --json %s", dir).exits(1).stdout.String()), &replayed))
	first, last := replayed.Findings[0], replayed.Findings[len(replayed.Findings)-1]
	if first.Kind != model.TransferStopped || first.ClearedAt == nil || last.Kind != model.Misconfigured || last.ClearedAt != nil {
		t.Errorf("got %+v", replayed.Findings)
	}
}

func TestARecordingThatEndsBeforeAnotherIsNotCalledUnreadable(t *testing.T) {
	t.Parallel()
	shorter := recordingOfBoth(t, simulate.None)
	must(t, os.RemoveAll(shorter+"/decode"))
	said := start(t, "replay %s %s", shorter, recordingOf(t, simulate.None, simulate.None)).exits(0).stdout.String()
	contains(t, said, "decode: role decode", "prefill: role prefill")
	lacks(t, said, "metrics cannot be read")
}

func TestRecordThenReplay(t *testing.T) {
	t.Parallel()
	// Time moves with the scrapes, so that the story is the same on a slow machine.
	const breakAt, stopAt = 5, 12
	pair := simulate.NewPair(1, time.Now(), simulate.Deployment{}, workload)
	var pages [stopAt + 1][]byte
	for i := range pages {
		if i == breakAt {
			pair.SetFault(simulate.ParamsNotIssued, 1)
		}
		pair.Advance(time.Second)
		pages[i] = pair.Decode.Page()
	}
	var scrapes atomic.Int64
	engine := http.NewServeMux()
	engine.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(pages[min(scrapes.Add(1), stopAt)]) })

	node, socket := discovertest.NewNode(t), discovertest.Bind(t, anyPort).Serve(engine)
	node.Env = []string{"HF_TOKEN=SECRET", "VLLM_API_KEY=SECRET", "VLLM_NIXL_SIDE_CHANNEL_PORT=5601"}
	node.Start("vllm serve qwen --api-key SECRET --port %d --hf-token=SECRET %s", socket.Port, consumer).Hold(socket)
	dir := t.TempDir()
	record := start(t, "record %s/recording --interval 100ms --path.procfs %s --engine me:SECRET@127.0.0.1:%d?key=SECRET,name=llm/d --config.file %s",
		dir, node.Proc, socket.Port, write(t, t.TempDir()+"/kvscope.yml", `engines: [{match: {name: llm/d}, pool: chat}]`))
	testenv.Eventually(t, "the fault to be recorded", func() bool { return scrapes.Load() > stopAt })
	record.signal(syscall.SIGINT).exits(0)

	var replayed struct{ Findings []model.Finding }
	must(t, json.Unmarshal([]byte(start(t, "replay --json %s/recording", dir).exits(1).stdout.String()), &replayed))
	if f := replayed.Findings[0]; f.Engine != "llm/d" || f.Pool != "chat" || f.Kind != model.TransferStopped || f.Severity != model.Warning {
		t.Errorf("got %+v", replayed.Findings)
	}

	saved := record.stdout.String() + record.stderr.String()
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		saved += path + string(content)
		return err
	}))
	contains(t, saved, "kv_consumer", "VLLM_NIXL_SIDE_CHANNEL_PORT=5601")
	lacks(t, saved, "SECRET")
}

func TestRecordNothing(t *testing.T) {
	t.Parallel()
	p := start(t, "record %s/empty.tar.gz --duration 100ms --path.procfs %s", t.TempDir(), t.TempDir()).exits(2)
	contains(t, p.stderr.String(), "no engine gave its metrics")
}
