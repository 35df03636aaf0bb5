package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/exporter-toolkit/web/kingpinflag"

	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/demo"
)

func demoCommand(cmd *kingpin.CmdClause) command {
	webFlags := kingpinflag.AddFlags(cmd, "127.0.0.1"+defaultPort)
	seed := cmd.Flag("seed", "Seed of the simulated traffic.").Default("1").Uint64()
	once := cmd.Flag("once", "Exit once each fault has been played.").Bool()
	interval := cmd.Flag("interval", "Time between rounds; the story keeps pace.").Default(demo.DefaultInterval.String()).Duration()

	return func(ctx context.Context, c console) error {
		if err := checkInterval(*interval); err != nil {
			return err
		}
		if err := userfile.CopyPipes(ctx, webFlags.WebConfigFile); err != nil {
			return err
		}
		// The story goes to the terminal; the log would only tell it again.
		logger := slog.New(slog.DiscardHandler)
		if c.log.Enabled(ctx, slog.LevelDebug) {
			logger = c.log
		}
		err := demo.Run(ctx, demo.Options{Seed: *seed, Once: *once, Interval: *interval, Web: webFlags, Out: c.out, Logger: logger})
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("%w: choose another port with --web.listen-address=127.0.0.1:PORT", err)
		}
		return err
	}
}
