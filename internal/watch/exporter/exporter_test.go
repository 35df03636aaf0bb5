package exporter

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

// Run is tested through the serve command.

func TestRoundsStallOnlyAfterAMinuteAndThreeIntervals(t *testing.T) {
	for _, test := range []struct {
		interval, sinceRound time.Duration
		want                 bool
	}{
		{time.Second, 0, false},
		{time.Second, 2 * time.Minute, true},
		{time.Hour, 2 * time.Hour, false},
		{time.Hour, 4 * time.Hour, true},
	} {
		e := &Exporter{Watcher: &watch.Watcher{Env: watch.Env{Options: watch.Options{Interval: test.interval, Now: time.Now}}}}
		e.status.Store(&model.Status{Time: time.Now().Add(-test.sinceRound)})
		if got := e.Stalled(); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestBlindSpotIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	e := &Exporter{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	round := func(missing string, failure *model.Failure) {
		e.logBlindSpots(&model.Status{Engines: []model.Assessment{{
			Engine:   model.Engine{Metrics: model.Reading[model.Metrics]{Time: time.Now(), Failure: failure}},
			Verdicts: []model.Verdict{{Kind: model.TransferStopped, Judgement: model.Blind, Missing: missing}},
		}}})
	}
	round("a renamed series", nil)
	round("its metrics", model.Failf(model.ReasonTimeout, "the watcher logs this"))
	round("a renamed series", nil)
	if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), "a renamed series") {
		t.Errorf("got the log:\n%s", &log)
	}
}
