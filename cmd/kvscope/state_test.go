package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvscope/kvscope/collectors/connector/connectortest"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

// A real Python process holds the entries; only it is looked at.
func TestLeakInARealProcessIsRaisedAndReplayed(t *testing.T) {
	t.Parallel()
	const lease = time.Hour
	worker := connectortest.Start(t, connectortest.Options{Lease: lease, Shape: connectortest.Multi})
	idle := simulate.NewLive(1, simulate.Deployment{}, simulate.Workload{})
	flags := fmt.Sprintf("--no-discover --interval 100ms --engine 127.0.0.1:%d,name=p,pool=p,pid=%d", discovertest.Bind(t, anyPort).Serve(idle.Prefill()).Port, worker.PID)

	s := startServer(t, flags)
	defer s.stop()
	if log := s.logs(`Reading a source.*source=connector|source=connector.*reason=denied.*`)[0]; strings.Contains(log, "denied") {
		testenv.Missing(t, "a sibling's memory cannot be read here: %s", log)
	}
	contains(t, s.exports(`kvscope_reqs_to_send{engine="p",pool="p",rank="0"} 0`), `engine_id="stand-in"`, `role="prefill"`)

	var ids []string
	for i := range 12 {
		ids = append(ids, fmt.Sprint("lost-", i))
	}
	worker.Hold(lease, "queued")
	worker.Hold(-time.Minute, ids...)
	page := s.exports(`kvscope_finding{cause="expiry_blocked",engine="p",kind="blocks_stranded"`)
	contains(t, page, `kvscope_reqs_to_send{engine="p",pool="p",rank="0"} 13`, `kvscope_reqs_to_send_overdue{engine="p",pool="p",rank="0"} 12`)
	lacks(t, page, "lost-")
	contains(t, s.ask(http.MethodGet, "/api/v1/findings"), "lost-0, lost-1", "behind queued")

	folder := t.TempDir() + "/r"
	recorder := start(t, "record %s %s", flags, folder)
	testenv.Eventually(t, "five readings", func() bool {
		pages, _ := filepath.Glob(folder + "/p/metrics/*.prom")
		return len(pages) > 5
	})
	recorder.signal(syscall.SIGINT).exits(0)
	contains(t, start(t, "replay %s", folder).exits(1).stdout.String(), "blocks_stranded / expiry_blocked", "lost-0")

	worker.Release(ids...)
	s.exports(`kvscope_reqs_to_send{engine="p",pool="p",rank="0"} 1` + "\n")
}
