// Package doctor looks at a node for a few seconds, and says on one screen what it saw.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
)

// DefaultDuration outlasts a scrape's timeout, and the time that a fault takes to prove itself.
const DefaultDuration = 7 * time.Second

// LongestDuration is for a decode that gets no KV. It gives thin traffic the time to show whether that is a stop.
const LongestDuration = time.Minute

// Visit is the outcome of one look.
type Visit struct {
	*model.Status
	node string
	took time.Duration
	// earlier are the causes of failures that each engine logged before the look.
	earlier  map[string][]model.Cause
	coverage report.Coverage
}

var errEnough = errors.New("it has looked for long enough")

// Look watches the node for the duration, or until it is known to have no engine.
// While a decode serves prompts without KV and nothing is found, it goes on until longest.
func Look(ctx context.Context, options watch.Options, cfg *config.Config, duration, longest time.Duration) (*Visit, error) {
	watcher, err := watch.New(options)
	if err != nil {
		return nil, err
	}
	visit, judge, began := &Visit{node: options.Node, earlier: map[string][]model.Cause{}}, detect.New(), time.Now()
	err = watcher.Run(ctx, func(round watch.Round) error {
		snapshot := join.Snapshot(round.Time, round.Node, round.Readings(), cfg)
		visit.Status, _ = judge.Next(snapshot)
		visit.noteEarlier(snapshot.Engines)
		visit.took = time.Since(began)
		visit.coverage.Note(visit.Status)
		decided := visit.Faulty() || visit.coverage.Starved() == "" || visit.took >= longest
		if visit.took >= duration && decided || len(round.Servers) == 0 && round.Sources[model.SourceDiscovery] == nil {
			return errEnough
		}
		return nil
	})
	if !errors.Is(err, errEnough) {
		return nil, errors.New("interrupted")
	}
	return visit, nil
}

func (v *Visit) noteEarlier(engines []model.Engine) {
	for _, engine := range engines {
		for _, batch := range engine.Log.Value {
			for _, event := range batch.Events {
				// Cancelled requests expire in good health.
				if known := v.earlier[engine.Name]; event.Old && event.Cause != catalogue.LeaseExpired && !slices.Contains(known, event.Cause) {
					v.earlier[engine.Name] = append(known, event.Cause)
				}
			}
		}
	}
}

// Faulty reports whether there is a finding of warning or above.
func (v *Visit) Faulty() bool {
	return slices.ContainsFunc(v.Findings, func(f model.Finding) bool { return f.Severity != model.Info })
}

// Unseen returns why a look without findings is no sign of health, if it is none.
func (v *Visit) Unseen() error {
	if failure := v.Sources[model.SourceDiscovery]; failure != nil {
		return fmt.Errorf("cannot look for engines: %w", failure)
	}
	for _, a := range v.Engines {
		if failure := a.Engine.Metrics.Down(); failure != nil && !slices.Contains(model.ExpectedReasons, failure.Reason) {
			return fmt.Errorf("nothing was found, but the metrics of %s cannot be read (%s)", a.Engine.Name, failure.Reason)
		}
	}
	if name := v.coverage.Starved(); name != "" && !v.Faulty() {
		return fmt.Errorf("cannot tell: %s served prompts by itself, and no KV arrived; look for longer with --duration", name)
	}
	return nil
}
