package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/internal/doctor"
	"github.com/kvscope/kvscope/internal/report"
)

func doctorCommand(cmd *kingpin.CmdClause) command {
	flags := addWatchFlags(cmd)
	var exact bool
	duration := cmd.Flag("duration", "How long to watch. Unless it is given, a decode that gets no KV is watched for up to a minute.").
		IsSetByUser(&exact).Default(doctor.DefaultDuration.String()).Duration()
	asJSON := cmd.Flag("json", "Print the findings, the engines and what was not judged as JSON.").Bool()

	return func(ctx context.Context, c console) error {
		// The report says all that the log would.
		options, cfg, err := flags.options(ctx, slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		if *duration <= 0 {
			return errors.New("--duration must be above zero")
		}
		options.Interval = min(options.Interval, time.Second)
		longest := doctor.LongestDuration
		if exact {
			longest = *duration
		}
		checkup, err := doctor.Run(ctx, options, cfg.Current(), *duration, longest)
		if err != nil {
			return err
		}

		if *asJSON {
			err = checkup.JSON(c.out)
		} else {
			checkup.Print(c.out)
		}
		switch {
		case err != nil:
			return err
		case report.Faulty(checkup.Findings):
			return errFindings
		default:
			return checkup.Unseen()
		}
	}
}
