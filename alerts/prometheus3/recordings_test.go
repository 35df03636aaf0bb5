package prometheus3

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/internal/watch/join"
)

// pagedCauses are those that the recordings' pages must name. The other faults are too short or too light to page.
var pagedCauses = map[string]string{
	"block-size-mismatch":            "topology_mismatch",
	"chat-512-stop":                  "params_not_forwarded",
	"decode-without-connector":       "connector_missing",
	"dynamo-decode-no-connector":     "connector_missing",
	"handshake-hash-mismatch":        "compat_hash_mismatch",
	"handshake-listener-dead":        "side_channel_listener_died",
	"handshake-unreachable":          "side_channel_loopback",
	"mooncake-bootstrap-unreachable": "side_channel_loopback",
	"mooncake-params-dropped":        "params_not_forwarded",
	"mooncake-stranded":              "lease_expired",
	"peer-frozen":                    "read_after_expiry",
	"quad-one-prefill-no-params":     "params_not_issued",
	"read-after-expiry":              "read_after_expiry",
	"recompute-masked":               "side_channel_loopback",
	"sglang-decode-banned":           "peer_banned",
	"sglang-decode-leg-lost":         "decode_leg_lost",
	"sglang-listener-dead":           "side_channel_listener_died",
	"sglang-metrics-off":             "transfer_hung",
	"sglang-page-size-mismatch":      "topology_mismatch",
	"sglang-prefill-leg-lost":        "prefill_leg_lost",
	"sglang-prefill-leg-lost-nixl":   "prefill_leg_lost",
	"sglang-prefill-leg-partial":     "prefill_leg_lost",
	"sglang-wrong-bootstrap-port":    "side_channel_loopback",
	"silent-zero-drop":               "params_not_forwarded",
	"silent-zero-from-start":         "params_not_issued",
	"silent-zero-masked-by-offload":  "params_not_issued",
	"silent-zero-recovers":           "params_not_issued",
	"stranded":                       "never_claimed",
	"two-nodes-drop":                 "params_not_forwarded",
}

// Each engine has a kvscope of its own, so only the rules see the pool.
func TestRealRecordingsPageOnceWithTheirCause(t *testing.T) {
	root := testenv.Shared(t, "recordings")
	for _, pattern := range []string{"*.tar.xz", "*/*.tar.xz"} {
		archives, err := filepath.Glob(filepath.Join(root, pattern))
		must(t, err)
		for _, archive := range archives {
			name := strings.TrimSuffix(filepath.Base(archive), ".tar.xz")
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				recorded, faulty := openRecording(t, archive)
				pages := hearRecording(t, recorded, faulty).pages()
				switch cause := pagedCauses[name]; {
				case !faulty && len(pages) > 0:
					t.Errorf("false page %s:\n%s", pages[0], pages[0].firstDescription)
				case len(pages) > 1, cause != "" && len(pages) == 0:
					t.Errorf("want one page, got %s", pages)
				case cause != "" && !strings.Contains(pages[0].firstDescription, "("+cause+")"):
					t.Errorf("%s does not name %s:\n%s", pages[0], cause, pages[0].firstDescription)
				}
			})
		}
	}
}

func openRecording(t *testing.T, archive string) (recorded *recording.Recording, faulty bool) {
	folder := testenv.Unpack(t, archive)
	var truth struct{ Fault *string }
	text, err := os.ReadFile(filepath.Join(folder, "truth.json"))
	must(t, err)
	must(t, json.Unmarshal(text, &truth))
	recorded, err = recording.Open(folder, recording.Options{})
	must(t, err)
	return recorded, truth.Fault != nil
}

// recordedNode has one server, as it stood at the latest time played, with the log that no round has taken yet.
type recordedNode struct {
	node
	server model.Server
}

// recordedPool keeps kvscope's and Prometheus's usual pace, whatever that of the recording.
type recordedPool struct {
	*fleet
	onCall
	nodes []*recordedNode
	now   time.Time
}

// hearRecording plays a recording. Most faults are recorded for too short a time
// to page, so with standsStill the engines stay as they were for another minute.
func hearRecording(t *testing.T, recorded *recording.Recording, standsStill bool) *onCall {
	p := &recordedPool{fleet: newFleet(t)}
	for at, servers := range recorded.Play() {
		if p.now.IsZero() {
			p.now = at.Truncate(time.Second)
		}
		for p.now.Before(at) {
			p.tick()
		}
		for _, server := range servers {
			n := p.nodeOf(server.Name)
			server.Log.Value = slices.Concat(n.server.Log.Value, server.Log.Value)
			n.server = server
		}
	}
	for end := p.now.Add(time.Minute); standsStill && p.now.Before(end); p.tick() {
		for _, n := range p.nodes {
			if n.server.Metrics.Up() {
				n.server.Metrics.Time = p.now
			}
		}
	}
	return &p.onCall
}

func (p *recordedPool) nodeOf(server string) *recordedNode {
	if i := slices.IndexFunc(p.nodes, func(n *recordedNode) bool { return n.instance == server }); i >= 0 {
		return p.nodes[i]
	}
	// No two nodes are in step.
	apart := time.Duration(len(p.nodes)) * 7 * time.Second
	n := &recordedNode{node: node{target: target{instance: server, series: map[string]*storedSeries{}}, roundPhase: apart, scrapePhase: apart}}
	n.start()
	p.nodes = append(p.nodes, n)
	return n
}

func (p *recordedPool) tick() {
	clock := p.now.Sub(time.Unix(0, 0))
	p.scraper.appender = p.db.Appender(p.Context())
	for _, n := range p.nodes {
		if (clock+n.roundPhase)%roundInterval == 0 {
			n.status, _ = n.judge.Next(join.Snapshot(p.now, model.Node{}, []model.Server{n.server}, &config.Config{}))
			n.server.Log.Value = nil
		}
		if (clock+n.scrapePhase)%evaluationInterval == 0 {
			families, err := n.serve(p.now)
			must(p, err)
			p.scraper.store(&n.target, p.now, families)
		}
	}
	must(p, p.scraper.appender.Commit())
	if clock%evaluationInterval == 0 {
		for _, group := range p.groups {
			p.evaluate(group, clock)
		}
		p.hear(p.now, slices.Concat(slices.Collect(maps.Values(p.alertsByPool()))...))
	}
	p.now = p.now.Add(time.Second)
}
