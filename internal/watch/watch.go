// Package watch runs the collectors of a live node, and hands on what they saw
// once an interval. A slow or hung source delays only itself.
package watch

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/kvscope/kvscope/collectors/gpu"
	"github.com/kvscope/kvscope/ebpf"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
)

// Options say what to watch.
type Options struct {
	Specs             []Spec
	Discover          bool
	ProcPath, SysPath string
	// Kubernetes is nil to follow no pods.
	Kubernetes *kube.Options
	// OnlyOwnUser leaves other users' engines alone.
	OnlyOwnUser bool
	// Config, if set, returns the config in force, which may ignore engines or say where they listen.
	Config func() *config.Config
	// Node is this machine's name.
	Node     string
	Interval time.Duration
	// Timeout bounds one reading of one source.
	Timeout time.Duration
	// NoVLLM turns off the collector of vLLM's metrics.
	NoVLLM bool
	// NoConnector turns off the reading of the workers' memory.
	NoConnector bool
	// StateReader, if set, stands in for the reader of a server's workers.
	StateReader func(server string) StateReader
	Logs        LogOptions
	// NoSockets and NoHost turn off the reading of socket tables, and of devices and limits.
	NoSockets, NoHost bool
	// Trace is nil to attach no probes.
	Trace *ebpf.Options
	Links LinkOptions
	// KeepPages puts the text of each page, and the recognised lines of each log, into the Round, for recording.
	KeepPages bool
	Logger    *slog.Logger
	// Now, if set, stands in for time.Now.
	Now func() time.Time
}

// Round is the node as it stands after the collectors have run.
type Round struct {
	Time    time.Time
	Servers []Server
	model.Node
}

// Readings returns the servers as the detectors may know them.
func (r Round) Readings() []model.Server {
	servers := make([]model.Server, len(r.Servers))
	for i, server := range r.Servers {
		servers[i] = server.Server
	}
	return servers
}

// Server is a server with what only a recording needs of it.
type Server struct {
	model.Server
	// Command is nil when its arguments are not visible.
	Command *engine.Command
	// Page is the text of a reading that no earlier Round had.
	Page []byte
}

// Watcher watches one node.
type Watcher struct {
	Options
	// since is when it was made: what was logged before is no news.
	since   time.Time
	scanner *discover.Scanner
	pods    *kube.Watcher
	tracer  *ebpf.Tracer
	node    node
	// named are the targets of the Specs, in their order; found are the rest, by name.
	named []*target
	found map[string]*target

	scans    chan scan
	scanning bool
	// discovery and cluster are nil while /proc and the API server answer.
	discovery, cluster *model.Failure
	outcomes           chan outcome
}

// New checks the options, and the files that they name.
func New(options Options) (*Watcher, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	w := &Watcher{Options: options, since: options.Now(), found: map[string]*target{}, scans: make(chan scan, 1), outcomes: make(chan outcome)}
	for _, spec := range options.Specs {
		if slices.ContainsFunc(w.named, func(t *target) bool { return t.Name == spec.Name }) {
			return nil, fmt.Errorf("two --engine flags are both called %s: give one a name=", spec.Name)
		}
		named, err := namedTarget(spec)
		if err != nil {
			return nil, fmt.Errorf("--engine %s: %w", spec.Address(), err)
		}
		w.named = append(w.named, named)
	}
	if !options.Discover && options.Kubernetes == nil && len(w.trustedPIDs()) == 0 {
		return w, nil
	}
	w.discovery = model.Failf(model.ReasonStarting, "the first scan has not ended yet")
	var err error
	if w.scanner, err = discover.NewScanner(options.ProcPath, options.Node); err != nil {
		return nil, err
	}
	if w.scanner.OnlyOwnUser = options.OnlyOwnUser; options.Kubernetes != nil {
		w.pods, err = kube.New(*options.Kubernetes)
	}
	return w, err
}

// Run calls use with each Round, until ctx ends or use fails.
func (w *Watcher) Run(ctx context.Context, use func(Round) error) error {
	if w.Trace != nil {
		w.tracer = ebpf.New(*w.Trace)
		defer w.tracer.Close()
	}
	if options := w.Links.GPUs; options != nil {
		options.Interval, options.ProcPath = w.Interval, w.ProcPath
		w.node.gpus = &lockedGPUs{reader: gpu.New(*options)}
		defer w.node.gpus.close()
	}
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
		if err := use(w.round(now)); err != nil {
			return err
		}
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return nil
			case late := <-w.outcomes:
				late.finish()
			case <-ticker.C:
				waiting = false
			}
		}
	}
}

// roundTime is one time for the whole round, in a recording's resolution, so that a replay has the same rounds.
// It keeps its monotonic reading, by which the detectors measure, so setting the clock does not disturb them.
func (w *Watcher) roundTime() time.Time {
	now := w.Now()
	if w.KeepPages {
		// A recording holds only wall times, so these must go on evenly.
		now = w.since.Add(now.Sub(w.since))
	}
	return now.Add(-time.Duration(now.Nanosecond()) % time.Millisecond)
}

// patience is how long a round waits for a source. A later answer joins the next round.
func (w *Watcher) patience() <-chan time.Time { return time.After(min(time.Second, w.Interval/3)) }

func (w *Watcher) targets() []*target {
	targets := slices.Clone(w.named)
	for _, name := range slices.Sorted(maps.Keys(w.found)) {
		targets = append(targets, w.found[name])
	}
	return targets
}

// errand reads one source of one server, on a goroutine of its own. The Watcher's
// loop calls what it returns, so that only that loop touches a target.
type errand func(context.Context) (finish func())

type outcome struct {
	round  time.Time
	finish func()
}

// collect starts a reading of each source that is not still being read, and waits a little.
func (w *Watcher) collect(ctx context.Context, now time.Time) {
	errands := []errand{w.beginPorts(now), w.beginGPUs(now)}
	for _, t := range w.targets() {
		errands = append(errands,
			t.beginScrape(now, &w.Options), t.beginState(now, &w.Options), w.beginTrace(t, now),
			t.beginSockets(now, &w.Options), t.beginHost(now, &w.Options), t.beginNetwork(now, &w.Options))
	}
	// Logs are last, as a storm in one takes the most CPU.
	for _, t := range w.targets() {
		errands = append(errands, t.beginLog(now, w.since, &w.Options))
	}
	errands = slices.DeleteFunc(errands, func(run errand) bool { return run == nil })
	for _, run := range errands {
		// Nothing waits for it at the end: it may be stuck in the kernel with its engine.
		go func() {
			limited, cancel := context.WithTimeout(ctx, w.Timeout)
			defer cancel()
			if finish := run(limited); ctx.Err() == nil {
				select {
				case w.outcomes <- outcome{now, finish}:
				case <-ctx.Done():
				}
			}
		}()
		// Hundreds that are ready at once would all be ahead of a scrape of kvscope.
		runtime.Gosched()
	}
	for pending, deadline := len(errands), w.patience(); pending > 0; {
		select {
		case done := <-w.outcomes:
			if done.finish(); done.round.Equal(now) {
				pending--
			}
		case <-deadline:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (w *Watcher) round(now time.Time) Round {
	round := Round{Time: now, Node: w.node.Node}
	if w.scanner != nil {
		round.Sources = w.sources()
		maps.Copy(round.Sources, w.node.Sources)
	}
	for _, t := range w.targets() {
		if !t.unproven() {
			round.Servers = append(round.Servers, Server{Server: t.Server, Command: t.process.Command, Page: t.page})
		}
		t.page, t.Log.Value = nil, nil
	}
	return round
}
