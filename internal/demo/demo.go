// Package demo runs the real exporter against simulated engines, breaks and
// mends them, and tells what happens.
package demo

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/exporter"
)

// DefaultInterval tells three faults and their recoveries in under a minute and a half.
const DefaultInterval = 2 * time.Second

const (
	// requestsPerRound lets a fault prove itself within a few rounds.
	requestsPerRound = 8
	// leaseRounds is short, so that stranded blocks expire while the reader watches.
	leaseRounds = 6
	// timeout bounds a scrape of the simulated engines, which answer at once.
	timeout = 2 * time.Second
)

// Options are the demo's settings.
type Options struct {
	Seed uint64
	// Once ends the demo once each fault has been played.
	Once bool
	// Interval sets the pace of the traffic and the story.
	Interval time.Duration
	Web      *toolkit.FlagConfig
	Out      io.Writer
	Logger   *slog.Logger
}

// Run runs the demo until ctx ends.
func Run(ctx context.Context, options Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	interval := options.Interval
	workload := simulate.Workload{Rate: requestsPerRound / interval.Seconds(), MinTokens: 400, MaxTokens: 4000, Generation: interval / 2}
	pair := simulate.NewLive(options.Seed, simulate.Deployment{Ranks: 2, Lease: leaseRounds * interval, Inspectable: true}, workload)
	watching := watch.Options{Sources: sourcesOf(pair), Off: notSimulated, Interval: interval, Timeout: timeout, Logger: options.Logger}

	for role, handler := range map[string]http.Handler{"prefill": pair.Prefill(), "decode": pair.Decode()} {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		server := &http.Server{Handler: handler, ReadHeaderTimeout: timeout}
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // it ends with Close

		spec, err := watch.ParseSpec(listener.Addr().String()+",name=simulated-"+role+",pool=demo,role="+role, "localhost")
		if err != nil {
			return err
		}
		watching.Specs = append(watching.Specs, spec)
	}

	watcher, err := watch.New(watching)
	if err != nil {
		return err
	}
	noConfig, _ := config.Open("") // without a path there is nothing to fail
	teller := &story{out: options.Out, pair: pair, web: options.Web, interval: interval, onEnd: func() {}}
	if options.Once {
		teller.onEnd = stop
	}
	e := &exporter.Exporter{
		Watcher: watcher, Config: noConfig, Logger: options.Logger, OnRound: teller.tell,
		Notice: "Demo: the engines, their traffic and their faults are simulated.", ShowRequests: true,
	}
	return e.Run(ctx, options.Web)
}
