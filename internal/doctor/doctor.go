// Package doctor watches a node for a few seconds, and says on one screen what it saw.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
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

// Checkup is the outcome of Run.
type Checkup struct {
	*model.Status
	node string
	took time.Duration
	// earlier are the causes of failures that each engine logged before the check-up.
	earlier  map[string][]model.Cause
	coverage report.Coverage
}

var errEnough = errors.New("the check-up is over")

// Run watches the node for the duration, or until it is known to have no engine.
// While a decode serves prompts without KV and nothing is found, it goes on until longest.
func Run(ctx context.Context, options watch.Options, cfg *config.Config, duration, longest time.Duration) (*Checkup, error) {
	watcher, err := watch.New(options)
	if err != nil {
		return nil, err
	}
	checkup, judge, began := &Checkup{node: options.Node, earlier: map[string][]model.Cause{}}, detect.New(), time.Now()
	err = watcher.Run(ctx, func(round watch.Round) error {
		snapshot := join.Snapshot(round.Time, round.Node, round.Readings(), cfg)
		checkup.Status, _ = judge.Next(snapshot)
		checkup.noteEarlier(snapshot.Engines)
		checkup.took = time.Since(began)
		checkup.coverage.Note(checkup.Status)
		decided := report.Faulty(checkup.Findings) || checkup.coverage.Starved() == "" || checkup.took >= longest
		if checkup.took >= duration && decided || len(round.Servers) == 0 && round.Sources[model.SourceDiscovery] == nil {
			return errEnough
		}
		return nil
	})
	if !errors.Is(err, errEnough) {
		return nil, errors.New("interrupted")
	}
	return checkup, nil
}

func (c *Checkup) noteEarlier(engines []model.Engine) {
	for _, engine := range engines {
		for _, batch := range engine.Log.Value {
			for _, event := range batch.Events {
				// The leases of cancelled requests expire on a healthy engine too.
				if known := c.earlier[engine.Name]; event.Old && event.Cause != catalogue.LeaseExpired && !slices.Contains(known, event.Cause) {
					c.earlier[engine.Name] = append(known, event.Cause)
				}
			}
		}
	}
}

// Unseen returns why a check-up without a fault is no sign of health, or nil.
func (c *Checkup) Unseen() error {
	if failure := report.DiscoveryFailure(c.Status); failure != nil {
		return fmt.Errorf("cannot look for engines: %w", failure)
	}
	for _, a := range c.Engines {
		if failure := a.Engine.Metrics.Down(); failure != nil && !slices.Contains(model.ExpectedReasons, failure.Reason) {
			return fmt.Errorf("nothing was found, but the metrics of %s cannot be read (%s)", a.Engine.Name, failure.Reason)
		}
	}
	if name := c.coverage.Starved(); name != "" {
		return fmt.Errorf("cannot tell: %s served prompts by itself, and no KV arrived; look for longer with --duration", name)
	}
	return nil
}

// JSON writes the check-up for a program.
func (c *Checkup) JSON(w io.Writer) error {
	return report.StatusJSON(w, c.Status, c.coverage.Doubts()...)
}
