package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/collectors"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/watch/join"
	"github.com/kvscope/kvscope/internal/wording"
)

func replayCommand(cmd *kingpin.CmdClause) command {
	location := cmd.Arg("path", "The recording: a folder or a .tar.gz.").Required().String()
	asJSON := cmd.Flag("json", "Print the findings as JSON.").Bool()
	configFile := configFlag(cmd)

	return func(ctx context.Context, c console) error {
		if err := userfile.CopyPipes(ctx, configFile); err != nil {
			return err
		}
		cfg, err := config.Open(*configFile)
		if err != nil {
			return err
		}
		var recorded *recording.Recording
		err = interruptibly(ctx, func() (err error) {
			options := recording.Options{Patterns: cfg.Current().LogPatterns(), Extra: collectors.All(&collectors.Options{}).ExtraTypes()}
			recorded, err = recording.Open(*location, options)
			return err
		})
		if err != nil {
			return err
		}
		for _, damage := range recorded.Damage {
			fmt.Fprintln(c.err, "kvscope: damaged recording:", damage)
		}
		outcome, err := replay(ctx, recorded, cfg.Current())
		if err != nil {
			return err
		}

		if outcome.start.IsZero() {
			// Every file of a recording is optional, so this is no error.
			fmt.Fprintln(c.err, "kvscope: the recording has no scrapes or other readings, so nothing was judged")
		}

		if *asJSON {
			outcome.printBlindSpots(c)
			err = report.JSON(c.out, outcome.findings)
		} else {
			outcome.print(c)
		}
		switch {
		case err != nil:
			return err
		case report.Faulty(outcome.findings):
			return errFindings
		case recorded.Incomplete:
			return errors.New("nothing was found, but too much of the recording is damaged to call it healthy")
		default:
			return nil
		}
	}
}

type replayOutcome struct {
	// findings include the cleared ones.
	findings []model.Finding
	start    time.Time
	last     *model.Status
	coverage report.Coverage
}

func replay(ctx context.Context, recorded *recording.Recording, cfg *config.Config) (replayOutcome, error) {
	outcome, judge := replayOutcome{last: &model.Status{}}, detect.New()
	for at, servers := range recorded.Play() {
		if ctx.Err() != nil {
			return outcome, errInterrupted
		}
		if outcome.start.IsZero() {
			outcome.start = at
		}
		var events []detect.Event
		outcome.last, events = judge.Next(join.Snapshot(at, recorded.Node(at), servers, cfg))
		outcome.coverage.Note(outcome.last)
		for _, event := range events {
			if event.Change == detect.Cleared {
				outcome.findings = append(outcome.findings, event.Finding)
			}
		}
	}
	outcome.findings = append(outcome.findings, outcome.last.Findings...)
	model.SortFindings(outcome.findings)
	return outcome, nil
}

// printBlindSpots keeps an empty list of findings from passing for good health.
func (o replayOutcome) printBlindSpots(c console) {
	for _, assessment := range o.last.Engines {
		for _, blind := range report.BlindSpots(assessment) {
			fmt.Fprintf(c.err, "kvscope: %s: at the end, %s\n", assessment.Engine.Name, blind)
		}
	}
	for _, doubt := range o.coverage.Doubts() {
		fmt.Fprintln(c.err, "kvscope:", doubt)
	}
}

func (o replayOutcome) print(c console) {
	if o.start.IsZero() {
		return
	}
	fmt.Fprintf(c.out, "Replayed %s from %s.\n", o.last.Time.Sub(o.start).Round(time.Second), wording.Clock(o.start))
	for _, assessment := range o.last.Engines {
		fmt.Fprintf(c.out, "  %s: role %s, pool %s\n", assessment.Engine.Name, assessment.Role, assessment.Engine.Pool)
		for _, blind := range report.BlindSpots(assessment) {
			fmt.Fprintf(c.out, "    at the end, %s\n", blind)
		}
	}
	for _, finding := range o.findings {
		fmt.Fprint(c.out, "\n", report.Text(finding))
	}
	fmt.Fprint(c.out, o.coverage.Conclusion(o.findings))
}
