package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/version"
	toolkit "github.com/prometheus/exporter-toolkit/web"
	"github.com/prometheus/exporter-toolkit/web/kingpinflag"

	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/exporter"
)

const defaultPort = ":10942"

func serveCommand(cmd *kingpin.CmdClause) command {
	flags := addWatchFlags(cmd)
	webFlags := kingpinflag.AddFlags(cmd, defaultPort)
	showRequests := cmd.Flag("web.show-requests", "Show request ids and log lines to every client, not only over loopback or behind authentication.").Bool()
	checkOnly := cmd.Flag("config.check", "Check the flags and the config files, and exit.").Bool()

	return func(ctx context.Context, c console) error {
		options, file, err := flags.options(ctx, c.log)
		if err != nil {
			return err
		}
		watcher, err := watch.New(options)
		if err != nil {
			return err
		}
		if err := userfile.CopyPipes(ctx, webFlags.WebConfigFile); err != nil {
			return err
		}
		if err := toolkit.Validate(*webFlags.WebConfigFile); err != nil {
			return fmt.Errorf("--web.config.file: %w", err)
		}
		if *checkOnly {
			c.log.Info("The flags and the config files are valid")
			return nil
		}

		c.log.Info("Starting kvscope", "version", version.Info())
		keepSmall()
		e := &exporter.Exporter{Watcher: watcher, Config: file, Logger: c.log, Node: options.Node, ShowRequests: *showRequests}
		defer reloadOnHangUp(e)()
		return e.Run(ctx, webFlags)
	}
}

// keepSmall collects garbage sooner than Go would, as little of the heap outlasts a round,
// and runs on one CPU, as node_exporter does: a node may have hundreds, and each costs memory and wake-ups.
func keepSmall() {
	const growthPercent = 50
	runtime.MemProfileRate = 0 // nothing serves the profile
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(growthPercent)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}

func reloadOnHangUp(e *exporter.Exporter) (stop func()) {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		for range hangUps {
			_ = e.Reload() // a failure is logged, and exported
		}
	}()
	return func() {
		signal.Stop(hangUps)
		close(hangUps)
	}
}
