package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
)

func recordCommand(cmd *kingpin.CmdClause) command {
	location := cmd.Arg("path", "A new folder, or a name that ends in .tar.gz. The default is kvscope-TIME.tar.gz.").String()
	duration := cmd.Flag("duration", "How long to record. The default is until interrupted.").Duration()
	flags := addWatchFlags(cmd)

	return func(ctx context.Context, c console) error {
		options, file, err := flags.options(ctx, c.log)
		if err != nil {
			return err
		}
		if *duration < 0 {
			return errors.New("--duration must not be negative")
		}
		options.Recording = true
		watcher, err := watch.New(options)
		if err != nil {
			return err
		}
		if *location == "" {
			*location = "kvscope-" + time.Now().UTC().Format("20060102T150405Z") + ".tar.gz"
		}
		writer, err := recording.Create(*location)
		if err != nil {
			return err
		}
		r := recorder{writer: writer, config: file}

		if *duration != 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *duration)
			defer cancel()
		}
		fmt.Fprintf(c.err, "Recording to %s. Ctrl-C ends it.\n", *location)
		if err := errors.Join(watcher.Run(ctx, r.save), r.writer.Close()); err != nil {
			return err
		}
		servers, readings := r.writer.Saved()
		if readings == 0 {
			return fmt.Errorf("no engine gave its metrics (%d were found), so %s has nothing to replay", servers, *location)
		}
		fmt.Fprintf(c.out, "Saved the recording (engines: %d, readings: %d). To judge it: kvscope replay %s\n", servers, readings, *location)
		return nil
	}
}

type recorder struct {
	writer  *recording.Writer
	config  *config.File
	present map[string]bool
}

func (r *recorder) save(round watch.Round) error {
	err := r.writer.Node(round.Node, round.Time)
	before := r.present
	r.present = map[string]bool{}
	for _, server := range round.Servers {
		r.present[server.Name] = true
		var argv, environ []string
		if command := server.Process.Command; command != nil {
			argv, environ = command.Argv, command.Environ
		}
		err = errors.Join(err, r.writer.Server(r.configured(server.Server), argv, environ))
		err = errors.Join(err, r.writer.State(server.Name, server.State), r.writer.Log(server.Name, server.Log), r.writer.Readings(server.Server, round.Time))
		if server.Scrape != nil {
			err = errors.Join(err, r.writer.Scrape(server.Name, server.Metrics.Time, server.Scrape))
		}
	}
	for name := range before {
		if !r.present[name] {
			err = errors.Join(err, r.writer.Left(name, round.Time))
		}
	}
	return err
}

// configured adds the role and pool that the config file gives all of a
// server's engines, so that the recording replays alike without that file.
func (r *recorder) configured(server model.Server) model.Identity {
	engines := join.Snapshot(time.Time{}, model.Node{}, []model.Server{server}, r.config.Current()).Engines
	if len(engines) == 0 {
		return server.Identity
	}
	identity, first := server.Identity, engines[0]
	for _, engine := range engines {
		if engine.Role != first.Role || engine.Pool != first.Pool {
			return identity
		}
	}
	if identity.Role = first.Role; first.Pool != join.DefaultPool(first.Model) {
		identity.Pool = first.Pool
	}
	return identity
}
