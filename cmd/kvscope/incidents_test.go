package main

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

func (s *server) get(path string) string {
	s.t.Helper()
	status, body, _ := strings.Cut(s.ask(http.MethodGet, path), "\n")
	if status != "200 OK" {
		s.t.Fatalf("%s: %s: %s", path, status, body)
	}
	return body
}

// findings returns those of all incidents.
func (s *server) findings() (incidents []report.Incident, findings []model.Finding) {
	var reply struct{ Incidents []report.Incident }
	must(s.t, json.Unmarshal([]byte(s.get("/api/v1/incidents")), &reply))
	for _, incident := range reply.Incidents {
		findings = append(findings, incident.Findings...)
	}
	return reply.Incidents, findings
}

func TestTwoNodesIncidentsAreDownloadedAfterRecoveryAndNameTheCause(t *testing.T) {
	t.Parallel()
	pair := simulate.NewLive(1, simulate.Deployment{Lease: 2 * time.Second}, workload)
	var nodes []*server
	for role, engine := range map[string]http.Handler{"producer": pair.Prefill(), "consumer": pair.Decode()} {
		node, socket := discovertest.NewNode(t), discovertest.Bind(t, anyPort).Serve(engine)
		node.Env = []string{"HF_TOKEN=SECRET", "VLLM_NIXL_ABORT_REQUEST_TIMEOUT=2"}
		node.Start("vllm serve qwen --api-key SECRET --port %d %s", socket.Port, strings.Replace(consumer, "consumer", role, 1)).Hold(socket)
		s := serve(t, node, "--interval 200ms --config.file %s", write(t, t.TempDir()+"/kvscope.yml", "mute: [misconfigured]"))
		defer s.stop()
		nodes = append(nodes, s)
	}
	// rounds waits until both nodes have read their engines some more times.
	rounds := func(count int) {
		for range count {
			for _, s := range nodes {
				before := s.get("/metrics")
				testenv.Eventually(t, "a round", func() bool { return lastRound(s.get("/metrics")) != lastRound(before) })
			}
		}
	}
	allHave := func(what string, holds func(model.Finding) bool) {
		for _, s := range nodes {
			testenv.Eventually(t, what, func() bool {
				_, findings := s.findings()
				return len(findings) > 0 && !slices.ContainsFunc(findings, func(f model.Finding) bool { return !holds(f) })
			})
		}
	}

	rounds(5)
	setFault(pair, simulate.ParamsNotForwarded)
	allHave("a finding on each node", func(model.Finding) bool { return true })
	rounds(3)
	setFault(pair, simulate.None)
	allHave("recovery", func(f model.Finding) bool { return f.ClearedAt != nil })

	var live []model.Finding
	var files, unpacked string
	for _, s := range nodes {
		incidents, findings := s.findings()
		live = append(live, findings...)
		for _, incident := range incidents {
			archive := s.get(incident.Recording)
			files += " " + write(t, fmt.Sprintf("%s/%s.tar.gz", t.TempDir(), incident.ID), archive)
			unpacked += gunzip(t, archive)
		}
	}
	contains(t, unpacked, "kv_consumer")
	lacks(t, unpacked, "SECRET")

	var replayed struct{ Findings []model.Finding }
	must(t, json.Unmarshal([]byte(start(t, "replay --json %s", files).exits(1).stdout.String()), &replayed))
	for _, f := range live {
		if !slices.ContainsFunc(replayed.Findings, func(again model.Finding) bool { return again.Engine == f.Engine && again.Kind == f.Kind }) {
			t.Errorf("the replay lacks %s on %s: %+v", f.Kind, f.Engine, replayed.Findings)
		}
		if f.Cause == catalogue.ParamsNotForwarded {
			t.Errorf("one node alone cannot know the cause, yet got %+v", f)
		}
	}
	if f := replayed.Findings[0]; f.Kind != model.TransferStopped || f.Cause != catalogue.ParamsNotForwarded || f.Severity != model.Critical {
		t.Errorf("got %+v", replayed.Findings)
	}
}

func TestLoggedFindingsReplayWithTheOperatorsOwnPatterns(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log, config := write(t, dir+"/vllm.log", ""), write(t, dir+"/kvscope.yml", `log_patterns: [{regex: "our own fault", kind: handshake_failed, cause: our_own}]`)
	s := serve(t, discovertest.NewNode(t), "--no-discover --interval 100ms --config.file %s --engine 127.0.0.1:%d,log=%s", config, idleEngines(t, 1), log)
	defer s.stop()
	s.logs("Reading a source.*source=logs")
	appendTo(t, log, logLine("Worker", "our own fault")+lateRead("Worker", "cmpl-late"))
	s.exports(`kvscope_finding{cause="read_after_expiry"`)
	s.exports(`kvscope_finding{cause="our_own"`)

	incidents, _ := s.findings()
	p := start(t, "replay %s", write(t, dir+"/incident.tar.gz", s.get(incidents[0].Recording))).exits(1)
	contains(t, p.stdout.String(), "read_after_expiry", "cmpl-late")
	contains(t, p.stdout.String(), "handshake_failed / our_own")
	lacks(t, p.stderr.String(), "does not repeat")
}

func lastRound(metrics string) string {
	_, rest, _ := strings.Cut(metrics, "\nkvscope_last_round_timestamp_seconds ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func gunzip(t *testing.T, archive string) string {
	reader, err := gzip.NewReader(strings.NewReader(archive))
	must(t, err)
	text, err := io.ReadAll(reader)
	must(t, err)
	return string(text)
}
