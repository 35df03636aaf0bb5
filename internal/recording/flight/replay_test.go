package flight

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/watch"
)

func breakFor(t *testing.T, fault simulate.Fault, share float64, length time.Duration, nodes ...*node) {
	nodes[0].pool.SetFault(fault, share)
	run(t, length, nodes...)
	nodes[0].pool.SetFault(simulate.None, 0)
}

func TestIncidentReplaysToTheLiveFindingsLongAfter(t *testing.T) {
	for i, fault := range []simulate.Fault{simulate.ParamsNotIssued, simulate.ParamsNotForwarded, simulate.PrefillBypassed, simulate.TransferFails, simulate.RequestDropped} {
		t.Run(fmt.Sprint("fault ", fault), func(t *testing.T) {
			t.Parallel()
			_, n := newPair(uint64(i))
			run(t, 6*time.Minute, n)
			if incidents := n.Incidents(); len(incidents) > 0 {
				t.Fatalf("in good health: %+v", incidents)
			}
			breakFor(t, fault, 1, 90*time.Second, n)
			run(t, 9*time.Minute, n)

			incidents := n.Incidents()
			if len(incidents) != 1 || incidents[0].Recording {
				t.Fatalf("want one incident that is over, got %+v", incidents)
			}
			in := incidents[0]
			replayed := replay(t, n.saveIncident(t, in.ID))
			if diff := cmp.Diff(titles(in.Findings), titles(replayed)); diff != "" {
				t.Fatalf("(-live +replayed):\n%s", diff)
			}
			first := slices.MinFunc(in.Findings, func(a, b model.Finding) int { return a.RaisedAt.Compare(b.RaisedAt) })
			if before := first.RaisedAt.Sub(in.From); before < Lookback || before > Lookback+3*segmentSpan {
				t.Errorf("the recording begins %s before the finding", before)
			}
			for i, f := range in.Findings {
				if !f.RaisedAt.Equal(replayed[i].RaisedAt) || in.To.Sub(*f.ClearedAt) < afterEnd {
					t.Errorf("%s: raised at %s and in the replay at %s; cleared at %s; recorded until %s", f.Kind, f.RaisedAt, replayed[i].RaisedAt, f.ClearedAt, in.To)
				}
			}
		})
	}
}

func twoNodes(prefillName, decodeName string) (prefill, decode *node) {
	pair, _ := newPair(1)
	return newNode("a", pair.Pool, map[string]*simulate.Engine{prefillName: pair.Prefill}), newNode("b", pair.Pool, map[string]*simulate.Engine{decodeName: pair.Decode})
}

func TestTwoNodesTogetherProveWhatNeitherCan(t *testing.T) {
	for _, names := range [][4]string{{"prefill", "decode", "prefill", "decode"}, {"localhost:8000", "localhost:8000", "a/localhost:8000", "b/localhost:8000"}} {
		a, b := twoNodes(names[0], names[1])
		run(t, 6*time.Minute, a, b)
		breakFor(t, simulate.ParamsNotForwarded, 1, 90*time.Second, a, b)
		run(t, 8*time.Minute, a, b)

		live := slices.Concat(b.Incidents()[0].Findings, a.Incidents()[0].Findings)
		if got := titles(live)[0]; got != names[1]+" transfer_stopped/undetermined warning cleared" {
			t.Errorf("decode's node alone: %s", got)
		}
		files := []string{a.saveIncident(t, a.Incidents()[0].ID), b.saveIncident(t, b.Incidents()[0].ID)}
		// Prefill's stranded blocks follow from that, and so are only a remark.
		want := []string{names[3] + " transfer_stopped/params_not_forwarded critical cleared"}
		// A node that is given twice, as by two of its incidents, counts once.
		for _, files := range [][]string{files, append(files, a.saveIncident(t, a.Incidents()[0].ID))} {
			if diff := cmp.Diff(want, titles(replay(t, files...))); diff != "" {
				t.Errorf("%d recordings (-want +got):\n%s", len(files), diff)
			}
		}
	}
}

func TestRecordingsThatBeginAndEndApartLoseNoHandOver(t *testing.T) {
	pool := simulate.NewPool(1, start, simulate.Deployment{Inspectable: true}, workload)
	a := newNode("a", pool, map[string]*simulate.Engine{"prefill": pool.AddPrefill(), "decode-0": pool.AddDecode()})
	b := newNode("b", pool, map[string]*simulate.Engine{"decode-1": pool.AddDecode()})
	run(t, 6*time.Minute, a, b)
	early := a.saveRecent(t)
	run(t, 3*time.Minute, a, b)
	late := b.saveRecent(t)
	if findings := replay(t, early, late); len(findings) > 0 {
		t.Errorf("in good health: %q", titles(findings))
	}

	// Counting half of the hand-overs as lost, until the other decode is in sight, would have excused the fault.
	early = a.saveRecent(t)
	run(t, 2*time.Minute, a, b)
	breakFor(t, simulate.ParamsNotForwarded, 1, time.Minute, a, b)
	if got := titles(replay(t, early, a.saveRecent(t), b.saveRecent(t))); !slices.Contains(got, "decode-1 transfer_stopped/params_not_forwarded critical") {
		t.Errorf("got %q", got)
	}
}

func TestReplayGoesByTheConfigOfItsTime(t *testing.T) {
	_, n := newPair(1)
	var err error
	n.config, err = config.Parse([]byte("# ask SECRET first\nthresholds: {failed_share: 0.01}\nmute: [blocks_stranded]\n"))
	must(t, err)
	run(t, time.Minute, n)
	breakFor(t, simulate.TransferFails, 0.04, 6*time.Minute, n)
	in := n.Incidents()[0]
	file := n.saveIncident(t, in.ID)
	if got := titles(replay(t, file)); !slices.Contains(got, titles(in.Findings)[0]) {
		t.Errorf("live %q, replayed %q", titles(in.Findings), got)
	}
	if text := n.config.Text(); text != "thresholds: {failed_share: 0.01}\nmute: [blocks_stranded]\n" {
		t.Errorf("the config is saved as %q", text)
	}
}

func TestEverySourceOutlastsTheSegmentInWhichItLastChanged(t *testing.T) {
	_, n := newPair(1)
	unreachable := model.Failf(model.ReasonTimeout, "no reply")
	n.change = func(round *watch.Round) {
		round.Ports = model.Reading[[]model.RDMAPort]{Time: round.Time, Value: []model.RDMAPort{{Device: "mlx5_0"}}}
		for i := range round.Servers {
			s := &round.Servers[i]
			s.Version, s.Host = "0.28.0", model.Reading[model.Host]{Time: start, Value: model.Host{Network: "net"}}
			s.Log = model.Reading[[]model.LogBatch]{Time: round.Time, Value: []model.LogBatch{{}}}
			if s.Name == "decode" && round.Time.Sub(start) >= 10*time.Minute {
				s.Scrape, s.Metrics.Failure = nil, unreachable
			}
		}
	}
	run(t, 10*time.Minute, n)

	var snapshots []model.Snapshot
	snapshots = slices.AppendSeq(snapshots, openAll(t, n.saveRecent(t)).Snapshots())
	first, last := snapshots[0], snapshots[len(snapshots)-1]
	if e := first.Engines[0]; first.Time.Sub(start) < 4*time.Minute || !first.Ports.Up() || e.Version != "0.28.0" || e.Host.Value.Network != "net" || !e.Log.Up() || e.Settings == nil {
		t.Errorf("at %s: %+v", first.Time.Sub(start), first)
	}
	if diff := cmp.Diff(unreachable, last.Engines[0].Metrics.Failure); diff != "" {
		t.Errorf("the last scrape (-want +got):\n%s", diff)
	}
}

func TestSettingTheClockBackDamagesNoRecording(t *testing.T) {
	_, n := newPair(1)
	n.change = func(round *watch.Round) {
		if round.Time.Sub(start) > 2*time.Minute {
			round.Time = round.Time.Add(-time.Minute)
		}
		round.Ports = model.Reading[[]model.RDMAPort]{Time: round.Time}
	}
	breakFor(t, simulate.TransferFails, 1, 3*time.Minute, n)
	incidents := n.Incidents()
	openAll(t, n.saveIncident(t, incidents[len(incidents)-1].ID))
	openAll(t, n.saveRecent(t))
}
