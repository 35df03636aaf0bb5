// Package watch finds the servers of a live node, reads each Source of theirs and of the node, and hands on
// what it saw once an interval. A slow or hung source delays only itself.
package watch

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	// A round waits for its sources for a third of the interval, and at most a second. A later answer joins the next round.
	waitsPerInterval, longestWait = 3, time.Second
	// closeWait is how long the end of a run waits for the node's readers to let go of the drivers.
	closeWait = 5 * time.Second
)

// Options say what to watch.
type Options struct {
	Sources Sources
	// Off has the names of the sources that are turned off.
	Off map[string]bool

	Specs    []Spec
	Discover bool
	// Kubernetes is nil to follow no pods.
	Kubernetes *kube.Options
	// OnlyOwnUser leaves other users' engines alone.
	OnlyOwnUser bool
	// Config, if set, returns the config in force, which may ignore engines or say where they listen.
	Config func() *config.Config

	// Node is this machine's name.
	Node string
	// These are where the node's /proc, /sys and /var/log are mounted.
	ProcPath, SysPath, VarLogPath string

	Interval time.Duration
	// Timeout bounds one read of one source.
	Timeout time.Duration
	// Text asks the sources for the text behind their values, too.
	Text Text
	// EvenTime makes the rounds' wall times go on evenly when the clock is set.
	EvenTime bool
	Logger   *slog.Logger
	// Now, if set, stands in for time.Now.
	Now func() time.Time
}

// Text is how much the sources keep of the text that they have read.
type Text int

// UsedText is the lines of a scrape that kvscope reads, and WholeText all of them. Of a log, both keep the recognised lines.
const (
	NoText Text = iota
	UsedText
	WholeText
)

// Watcher watches one node.
type Watcher struct {
	Env
	node *runner[Node]
	// named are the targets of the Specs, in their order; found are the rest, by name.
	named []*target
	found map[string]*target
	// late carries the reads that have returned after their round to the loop.
	late chan func()
	// calm counts the rounds since the last sign of trouble.
	calm int

	// scanner is nil if nothing is looked for, and pods outside Kubernetes.
	scanner  *discover.Scanner
	pods     *kube.Watcher
	scans    chan scan
	scanning bool
	// scanFailure is nil while /proc answers.
	scanFailure *model.Failure
}

// New checks the options.
func New(options Options) (*Watcher, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	w := &Watcher{Env: Env{options, options.Now()}, found: map[string]*target{}, scans: make(chan scan, 1), late: make(chan func())}
	w.node = newRunner(&w.Env, Node{})
	for _, spec := range options.Specs {
		if w.isNamed(spec.Name) {
			return nil, fmt.Errorf("two --engine flags are both called %s: give one a name=", spec.Name)
		}
		w.named = append(w.named, newTarget(&w.Env, spec.Name, &spec))
	}
	return w, w.prepareDiscovery()
}

// Run calls use with each Round, until ctx ends or use fails.
func (w *Watcher) Run(ctx context.Context, use func(Round) error) error {
	for _, source := range w.Sources {
		if about := source.Describe().About; about.Start != nil && !w.isOff(about) {
			defer about.Start(&w.Env)()
		}
	}
	defer w.closeNode()
	ctx, cancel := context.WithCancel(ctx)
	if w.pods != nil {
		defer w.followPods(ctx)()
	}
	defer cancel()

	ticker := time.NewTicker(w.Interval)
	defer ticker.Stop()
	for {
		w.discover(ctx)
		now := w.roundTime()
		w.collect(ctx, now)
		if ctx.Err() != nil {
			return nil
		}
		rested := w.rests()
		if err := use(w.endRound(now)); err != nil {
			return err
		}
		catchUp := w.catchUp(rested)
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return nil
			case finish := <-w.late:
				finish()
			case <-catchUp:
				waiting = false
			case <-ticker.C:
				waiting = false
			}
		}
	}
}

// closeNode waits for the node's readers only. A server's may be stuck in the kernel with its engine, and hold only files.
func (w *Watcher) closeNode() {
	limit := time.After(closeWait)
	for _, t := range w.node.tasks {
		select {
		case <-t.release():
		case <-limit:
			return
		}
	}
}

// roundTime is one time for the whole round, in a recording's resolution, so that a replay has the same rounds.
// It keeps its monotonic reading, by which the detectors measure, so setting the clock does not disturb them.
func (w *Watcher) roundTime() time.Time {
	now := w.Now()
	if w.EvenTime {
		now = w.Started.Add(now.Sub(w.Started))
	}
	return now.Add(-time.Duration(now.Nanosecond()) % time.Millisecond)
}

func (w *Watcher) waitLimit() <-chan time.Time {
	return time.After(min(longestWait, w.Interval/waitsPerInterval))
}

func (w *Watcher) targets() []*target {
	targets := slices.Clone(w.named)
	for _, name := range slices.Sorted(maps.Keys(w.found)) {
		targets = append(targets, w.found[name])
	}
	return targets
}

// dueReads returns the node's reads, and then the servers' source by source.
func (w *Watcher) dueReads(now time.Time) (reads []read) {
	node := Node{Node: w.nodeReadings()}
	if w.pods != nil {
		node.Pods = w.pods.View()
	}
	bySource := make([][]read, len(w.Sources))
	for _, t := range w.targets() {
		server := t.copyAt(now)
		server.Calm = w.isCalm()
		node.Servers = append(node.Servers, server)
		for i, task := range t.tasks {
			if !w.rests() || !task.mayRest(server) {
				bySource[i] = append(bySource[i], t.begin(task, server, server.PID != 0, now))
			}
		}
	}
	for _, task := range w.node.tasks {
		if !w.rests() || !task.mayRest(node) {
			reads = append(reads, w.node.begin(task, node, true, now))
		}
	}
	reads = append(reads, slices.Concat(bySource...)...)
	return slices.DeleteFunc(reads, func(r read) bool { return r == nil })
}

// collect starts each read that is due, and waits a little.
func (w *Watcher) collect(ctx context.Context, now time.Time) {
	reads := w.dueReads(now)
	// A goroutine that is done takes the next read, since growing a new one's stack costs as much as a short read.
	waiting := make(chan read)
	defer close(waiting)
	outcomes := make(chan func(), len(reads))
	for _, run := range reads {
		select {
		case waiting <- run:
		default:
			go func() {
				for more := true; more; run, more = <-waiting {
					limited, cancel := context.WithTimeout(ctx, w.Timeout)
					outcomes <- run(limited)
					cancel()
				}
			}()
		}
		// kvscope runs on one CPU. Without a pause, hundreds of reads would all be ahead of a scrape of kvscope itself.
		runtime.Gosched()
	}
	limit := w.waitLimit()
	for pending := len(reads); pending > 0; {
		select {
		case finish := <-outcomes:
			finish()
			pending--
		case finish := <-w.late:
			finish()
		case <-limit:
			go w.passOnLate(ctx, outcomes, pending)
			return
		case <-ctx.Done():
			return
		}
	}
}

// passOnLate gives the loop the outcomes that their round did not wait for.
func (w *Watcher) passOnLate(ctx context.Context, outcomes <-chan func(), pending int) {
	for range pending {
		finish := <-outcomes
		select {
		case w.late <- finish:
		case <-ctx.Done():
			return
		}
	}
}

// nodeReadings returns the node as it stands, for use outside the loop.
func (w *Watcher) nodeReadings() model.Node {
	node := w.node.subject.Node
	node.Sources, node.Extra, node.Costs = maps.Clone(w.node.statuses), w.node.extra, maps.Clone(w.node.costs)
	return node
}

// endRound logs what has changed, and returns all that is known.
func (w *Watcher) endRound(now time.Time) Round {
	w.node.logChanges(w.Logger)
	round := Round{Time: now, Node: w.nodeReadings()}
	for _, t := range w.targets() {
		if !t.unproven() {
			t.logChanges(w.Logger, "engine", t.Name)
			round.Servers = append(round.Servers, t.copyAt(now))
		}
		// These two are handed on once.
		t.Scrape, t.Log.Value = nil, nil
	}
	return round
}
