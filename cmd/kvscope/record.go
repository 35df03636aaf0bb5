package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/watch"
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
		options.Text, options.EvenTime = watch.WholeText, true // a recording holds only wall times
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
		writer.NodeName = options.Node
		save := func(round watch.Round) error { return writer.Round(round, file.Current()) }

		if *duration != 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *duration)
			defer cancel()
		}
		fmt.Fprintf(c.err, "Recording to %s. Ctrl-C ends it.\n", *location)
		if err := errors.Join(watcher.Run(ctx, save), writer.Close()); err != nil {
			return err
		}
		servers, readings := writer.Saved()
		if readings == 0 {
			return fmt.Errorf("no engine gave its metrics (%d were found), so %s has nothing to replay", servers, *location)
		}
		fmt.Fprintf(c.out, "Saved the recording (engines: %d, readings: %d). To judge it: kvscope replay %s\n", servers, readings, *location)
		return nil
	}
}
