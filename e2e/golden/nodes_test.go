package golden

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestTwoNodesRecordingsNameTheSameCausesAsOneOfBothEngines(t *testing.T) {
	for _, archive := range filesIn(t, "testdata/recordings", ".tar.xz") {
		t.Run(archive, func(t *testing.T) {
			t.Parallel()
			both := testenv.Unpack(t, "testdata/recordings/"+archive)
			together := faultsAtEnd(t, both)

			var nodes []string
			for _, cmdline := range filesIn(t, both, "/cmdline") {
				node, engine := t.TempDir(), filepath.Dir(cmdline)
				must(t, os.Rename(filepath.Join(both, engine), filepath.Join(node, filepath.Base(engine))))
				must(t, os.WriteFile(filepath.Join(node, "recording.json"), fmt.Appendf(nil, `{"format":1,"node":"node-%d"}`, len(nodes)), 0o600))
				nodes = append(nodes, node)
			}
			if diff := cmp.Diff(together, faultsAtEnd(t, nodes...)); diff != "" {
				t.Errorf("(-one node +two nodes):\n%s", diff)
			}
		})
	}
}

// faultsAtEnd leaves out remarks, some of which are about where the peers run.
func faultsAtEnd(t *testing.T, folders ...string) (faults []string) {
	recorded, err := recording.OpenAll(folders, recording.Options{})
	must(t, err)
	judge, last := detect.New(), &model.Status{}
	for snapshot := range recorded.Incidents()[0].Snapshots() {
		last, _ = judge.Next(snapshot)
	}
	for _, f := range last.Findings {
		if f.Severity != model.Info {
			faults = append(faults, fmt.Sprintf("%s %s/%s %s", f.Engine, f.Kind, f.Cause, f.Severity))
		}
	}
	return slices.Sorted(slices.Values(faults))
}
