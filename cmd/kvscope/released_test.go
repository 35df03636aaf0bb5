package main

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
)

// The binary of 8ced338 recorded recording.tar.gz beside stand-in engines, and replayed it into findings.json,
// both with kvscope.yml. The faults are spread over the recording's files: logs, traces, GPUs, RDMA ports and the host.
const released = "testdata/released/"

func TestAReleasedRecordingAndConfigGiveTheSameFindings(t *testing.T) {
	t.Parallel()
	// The words may change.
	type findings struct {
		Findings []struct {
			Engine, Pool, Kind, Cause, Severity string
			Muted                               bool
			RaisedAt                            time.Time  `json:"raised_at"`
			ClearedAt                           *time.Time `json:"cleared_at"`
		}
	}
	var want, got findings
	then, err := os.ReadFile(released + "findings.json")
	must(t, err)
	must(t, json.Unmarshal(then, &want))

	p := start(t, "replay --json --config.file %[1]skvscope.yml %[1]srecording.tar.gz", released).exits(exitFindings)
	must(t, json.Unmarshal([]byte(p.stdout.String()), &got))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-then +now):\n%s", diff)
	}
	lacks(t, p.stderr.String(), "damaged")
}

func TestAReleasedConfigIsServedWithoutComplaint(t *testing.T) {
	t.Parallel()
	s := serve(t, discovertest.NewNode(t), "--config.file %skvscope.yml", released)
	defer s.stop()
	contains(t, s.exports(`kvscope_config_match_fitted{entry="5"} 0`), "\nkvscope_config_last_reload_successful 1")
	lacks(t, s.stderr.String(), "config file")
}
