package watch

import (
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// pattern heeds a status for some rounds, and gives an r for each next round that rests.
func pattern(w *Watcher, status *model.Status, rounds int) (text string) {
	for range rounds {
		w.Heed(status)
		text += map[bool]string{true: "r", false: "."}[w.rests()]
	}
	return text
}

func statusWith(change func(*model.Status, *model.Assessment)) *model.Status {
	status := &model.Status{Time: time.Unix(9, 0), Engines: make([]model.Assessment, 1)}
	status.Engines[0].Engine.Metrics.Time = time.Unix(1, 0)
	change(status, &status.Engines[0])
	return status
}

var calmStatus = statusWith(func(s *model.Status, _ *model.Assessment) {
	s.Findings = []model.Finding{{Severity: model.Warning, RaisedAt: s.Time.Add(-time.Second)}}
})

func TestEachSignOfTroubleEndsARestAtOnce(t *testing.T) {
	for sign, change := range map[string]func(*model.Status, *model.Assessment){
		"a finding": func(s *model.Status, _ *model.Assessment) {
			s.Findings = []model.Finding{{Severity: model.Warning, RaisedAt: s.Time}}
		},
		"a page":      func(s *model.Status, _ *model.Assessment) { s.Findings = []model.Finding{{Severity: model.Critical}} },
		"a restart":   func(_ *model.Status, a *model.Assessment) { a.Restarted = true },
		"a doubt":     func(_ *model.Status, a *model.Assessment) { a.PathInDoubt = true },
		"a lost page": func(_ *model.Status, a *model.Assessment) { a.Engine.Metrics.Failure = errStuck },
		"a log's line": func(_ *model.Status, a *model.Assessment) {
			a.Engine.Log.Value = []model.LogBatch{{Events: make([]model.LogEvent, 1)}}
		},
	} {
		w := &Watcher{Env: Env{Options: Options{Interval: 5 * time.Second}}}
		got := pattern(w, calmStatus, 16) + " " + pattern(w, statusWith(change), 1) + " " + pattern(w, calmStatus, 16)
		if want := "............rr.r . ............rr.r"; got != want {
			t.Errorf("around %s: got %s, want %s", sign, got, want)
		}
	}
}

func TestNoRestIsLongerThanFifteenSeconds(t *testing.T) {
	for interval, want := range map[time.Duration]string{time.Second: "rr.rr.", 7 * time.Second: "r.r.r.", 10 * time.Second: "......", time.Minute: "......"} {
		w := &Watcher{Env: Env{Options: Options{Interval: interval}}}
		if got := pattern(w, calmStatus, calmRounds+6)[calmRounds:]; got != want {
			t.Errorf("at %s: got %s, want %s", interval, got, want)
		}
	}
}
