package golden

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/explain"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/testenv"
)

// The recordings in testdata are of real engines and transports, so a fresh clone checks the main job.
func TestOwnRecordingsGiveTheirFinding(t *testing.T) {
	for name, want := range map[string]string{
		"healthy":                   "",
		"cancellations-healthy":     "",
		"chat-512-healthy":          "",
		"silent-zero-drop":          "decode transfer_stopped/params_not_forwarded critical",
		"silent-zero-from-start":    "decode transfer_stopped/params_not_issued critical",
		"stranded":                  "prefill blocks_stranded/never_claimed",
		"handshake-hash-mismatch":   "decode handshake_failed/compat_hash_mismatch critical",
		"mooncake-params-dropped":   "decode transfer_stopped/params_not_forwarded critical",
		"mooncake-senders-blocked":  "prefill transfer_failed/senders_blocked",
		"mooncake-prefill-leg-lost": "prefill transfer_failed/prefill_leg_lost",
		"mooncake-decode-crashed":   "prefill blocks_stranded/never_claimed critical",
		"sglang-cancellations":      "",
		"sglang-prefill-leg-lost":   "decode transfer_failed/prefill_leg_lost critical",
		"sglang-decode-banned":      "prefill transfer_failed/peer_banned critical",
		"sglang-stall-mended":       "cleared decode-node:8000 transfer_failed/transfer_hung critical",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			recorded, err := recording.Open(testenv.Unpack(t, "testdata/recordings/"+name+".tar.xz"), recording.Options{})
			must(t, err)
			tr := replay(t, recorded, everything)
			if changes := tr.changes.String(); !strings.Contains(changes, want) || want == "" && changes != "" {
				t.Errorf("want %q, got:\n%s", want, changes)
			}
			for _, finding := range tr.last.Findings {
				fmt.Fprintf(&tr.changes, "\n%s: %s\n  %s\n", finding.Engine, finding.Summary, strings.Join(finding.Evidence, "\n  "))
			}
			compare(t, "own/"+name, tr.changes.String())
		})
	}
}

func TestSharedRecordingsReplayAsBefore(t *testing.T) {
	if testing.Short() {
		t.Skip("unpacks every recording")
	}
	root := testenv.Shared(t, "recordings")
	for _, archive := range filesIn(t, root, ".tar.xz") {
		name := "recordings/" + strings.TrimSuffix(archive, ".tar.xz")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := testenv.Unpack(t, filepath.Join(root, archive))
			recorded, err := recording.Open(folder, recording.Options{})
			if err != nil {
				compare(t, name, "refused\n")
				return
			}
			text := replay(t, recorded, everything).end(t, name+"/all")
			text += replay(t, recorded, onlyMetrics).end(t, name+"/metrics")
			text += replay(t, recorded, only("prefill")).end(t, name+"/prefill")
			text += replay(t, recorded, only("decode")).end(t, name+"/decode")
			compare(t, name, text+explained(t, name+"/explain", folder, filesIn(t, folder, ".log")...))
		})
	}
}

func TestSharedLogsAreExplainedAsBefore(t *testing.T) {
	root := testenv.Shared(t, "logs")
	var text strings.Builder
	for _, log := range filesIn(t, root, ".log") {
		text.WriteString(explained(t, "logs/"+strings.TrimSuffix(log, ".log"), root, log))
	}
	compare(t, "logs", text.String())
}

// view is the part of a recording that one kvscope sees.
type view func([]model.Server) []model.Server

func everything(servers []model.Server) []model.Server { return servers }

func onlyMetrics(servers []model.Server) (seen []model.Server) {
	for _, server := range servers {
		seen = append(seen, model.Server{Identity: model.Identity{Name: server.Name}, Metrics: server.Metrics})
	}
	return seen
}

func only(name string) view {
	return func(servers []model.Server) []model.Server {
		return slices.DeleteFunc(slices.Clone(servers), func(s model.Server) bool { return s.Name != name })
	}
}

func replay(t *testing.T, recorded *recording.Recording, see view) *transcript {
	tr := newTranscript()
	for at, servers := range recorded.Play() {
		tr.round(t, at, recorded.Node(at), see(servers))
	}
	return tr
}

func explained(t *testing.T, name, folder string, logs ...string) string {
	explainer, err := explain.New(nil)
	must(t, err)
	for _, log := range logs {
		file, err := os.Open(filepath.Join(folder, log))
		must(t, err)
		must(t, explainer.Read(log, file))
		must(t, file.Close())
	}
	var findings strings.Builder
	for _, f := range explainer.Findings() {
		fmt.Fprintf(&findings, "  %s/%s %s\n", f.Kind, f.Cause, f.Severity)
	}
	return fmt.Sprintf("%s: words %s\n%s", name, digest(t, "words/"+name, explainer.Text()), &findings)
}

// filesIn returns paths below root, at any depth.
func filesIn(t *testing.T, root, suffix string) (paths []string) {
	must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
