package recording

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/model"
)

func playedStates(recording *Recording) (states []model.Reading[[]model.RankState]) {
	for _, servers := range recording.Play() {
		states = append(states, servers[0].State)
	}
	return states
}

func TestStateRoundTrip(t *testing.T) {
	held := []model.HeldRequest{{ID: "a,b %2C", Deadline: 1030.123456789}, {ID: `"解码"`, Deadline: -1}}
	details := &model.ConnectorDetails{EngineID: "id", Lease: 30 * time.Second, ToProcess: new(0), Peers: []string{"peer"}}
	queues := &model.Queues{
		Role: model.RolePrefill, Banned: []string{"10.0.0.2:1"}, BannedCount: new(1), Listening: new(false),
		ByStage: map[model.Stage]model.Queue{model.AwaitingPeer: {Length: 40, Oldest: []model.WaitingRequest{{ID: "7", Age: time.Minute}}}, model.AwaitingTransfer: {}},
	}
	want := []model.Reading[[]model.RankState]{
		{Time: start, Value: []model.RankState{
			{Rank: "pp1-tp0", DataParallelRank: "1", Clock: 1000.5, Held: held, HeldCount: 30_000, Overdue: 1, Details: details},
			{Rank: "0", DataParallelRank: "1", Clock: 1000.25, Details: details},
		}},
		// It has come back with other ranks.
		{Time: start.Add(5 * time.Second), Value: []model.RankState{{Rank: "0", Clock: 1005, Details: details, Queues: queues}}},
	}
	location := filepath.Join(t.TempDir(), "r.tar.gz")
	writer := create(t, location)
	for _, state := range append(want, want[1], model.Reading[[]model.RankState]{}) {
		must(t, writer.State("p", state))
	}
	must(t, writer.Close())

	recording := open(t, location)
	checkUndamaged(t, recording)
	if diff := cmp.Diff(want, playedStates(recording)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestStateAsAWorkerWritesIt(t *testing.T) {
	ms := start.UnixMilli()
	lines := fmt.Sprintf("%d\t2\t1\ta,b\n%d\t0\t0\n", ms, ms+1000)
	want := []model.Reading[[]model.RankState]{
		{Time: start, Value: []model.RankState{{Rank: "0", HeldCount: 2, Overdue: 1, Held: []model.HeldRequest{{ID: "a"}, {ID: "b"}}}}},
		{Time: start.Add(time.Second), Value: []model.RankState{{Rank: "0"}}},
	}
	for name, content := range map[string]string{
		"plain": lines, "BOM and CR LF": "\ufeff" + strings.ReplaceAll(lines, "\n", "\r\n\r\n"), "quoted": strings.Replace(lines, "a,b", `"a,b"`, 1),
	} {
		recording := open(t, files{"p/reqs_to_send.tsv": content}.folder(t))
		checkUndamaged(t, recording)
		if diff := cmp.Diff(want, playedStates(recording)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestDamagedStateCostsOnlyItsLines(t *testing.T) {
	good := fmt.Sprintf("%d\t0\t0\t\n", start.UnixMilli())
	for line, want := range map[string]string{
		"a,b,c":                                    "separated by tabs",
		"1800000001\t0\t0\t":                       "Unix time in milliseconds",
		"1800000001000\t1\t2\ta":                   "counts",
		"1800000001000\t1\t0\ta,b":                 "more ids than entries",
		"1800000001000\t2\t0\ta,b\t10\t40":         "a deadline for each id",
		"1800000001000\t1\t0\ta\tNaN\t40\tnull":    "not a number",
		"1800000001000\t1\t0\ta\t10\t40\t{\"engin": "details",
		"1800000001000\t0\t0\t\t0\t\tnull\t" + `{"role":"decode","stages":{"any text":{}}}`:        "queues",
		"1800000001000\t0\t0\t\t0\t\tnull\t" + `{"role":"decode","stages":{"peer":{"length":-1}}}`: "queues",
	} {
		recording := open(t, files{"p/reqs_to_send.tsv": good + line}.folder(t))
		if damage := strings.Join(recording.Damage, "\n"); !strings.Contains(damage, "line 2") || !strings.Contains(damage, want) {
			t.Errorf("%q gives %q, want %q", line, damage, want)
		}
		if states := playedStates(recording); len(states) != 1 || !states[0].Up() || recording.Incomplete {
			t.Errorf("%q leaves %+v", line, states)
		}
	}
}
