package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/collectors"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording"
	"github.com/kvscope/kvscope/internal/report"
	"github.com/kvscope/kvscope/internal/wording"
)

func replayCommand(cmd *kingpin.CmdClause) command {
	locations := cmd.Arg("path", "Recordings: folders or .tar.gz files. Those of several nodes are judged as one incident.").Required().Strings()
	asJSON := cmd.Flag("json", "Print the findings as JSON.").Bool()
	configFile := configFlag(cmd)

	return func(ctx context.Context, c console) error {
		if err := userfile.CopyPipes(ctx, configFile); err != nil {
			return err
		}
		options := recording.Options{Extra: collectors.All(&collectors.Options{}).ExtraTypes()}
		if *configFile != "" {
			file, err := config.Open(*configFile)
			if err != nil {
				return err
			}
			options.Config = file.Current()
		}
		var recorded *recording.Collection
		err := interruptibly(ctx, func() (err error) {
			recorded, err = recording.OpenAll(*locations, options)
			return err
		})
		if err != nil {
			return err
		}
		for _, damage := range recorded.Damage {
			fmt.Fprintln(c.err, "kvscope: damaged recording:", damage)
		}
		incidents := recorded.Incidents()
		if len(incidents) == 0 {
			// Every file of a recording is optional, so this is no error.
			fmt.Fprintln(c.err, "kvscope: the recording has no scrapes or other readings, so nothing was judged")
		} else if len(incidents) > 1 {
			fmt.Fprintf(c.err, "kvscope: the recordings are of %d separate times, and each time is judged by itself\n", len(incidents))
		}

		var findings []model.Finding
		var unrepeated bool
		for i, incident := range incidents {
			outcome, err := replay(ctx, incident)
			if err != nil {
				return err
			}
			findings = append(findings, outcome.findings...)
			if options.Config == nil {
				unrepeated = outcome.compareWithLive(c, incident) || unrepeated
			}
			if *asJSON {
				outcome.printBlindSpots(c)
				continue
			}
			if i > 0 {
				fmt.Fprintln(c.out)
			}
			outcome.print(c)
		}
		if *asJSON {
			slices.SortStableFunc(findings, model.ByGravity)
			err = report.JSON(c.out, findings)
		}
		switch {
		case err != nil:
			return err
		case report.Faulty(findings):
			return errFindings
		case recorded.Incomplete:
			return errors.New("nothing was found, but too much of the recording is damaged to call it healthy")
		case unrepeated:
			return errors.New("nothing was found, but the recording was kept for a finding, so it cannot be called healthy")
		default:
			return nil
		}
	}
}

type replayOutcome struct {
	// findings has the gravest first, cleared or not: what is still active depends only on where the recording was cut.
	findings []model.Finding
	start    time.Time
	last     *model.Status
	// atEnd has each engine as it stood at the end of its own node's recording.
	atEnd    map[string]model.Assessment
	coverage report.Coverage
}

func replay(ctx context.Context, incident recording.Incident) (replayOutcome, error) {
	outcome, judge := replayOutcome{last: &model.Status{}, atEnd: map[string]model.Assessment{}}, detect.New()
	for snapshot := range incident.Snapshots() {
		if ctx.Err() != nil {
			return outcome, errInterrupted
		}
		if outcome.start.IsZero() {
			outcome.start = snapshot.Time
		}
		var events []detect.Event
		outcome.last, events = judge.Next(snapshot)
		outcome.coverage.Note(outcome.last)
		for _, assessment := range outcome.last.Engines {
			if recording.Covers(assessment.Engine) {
				outcome.atEnd[assessment.Engine.Name] = assessment
			}
		}
		for _, event := range events {
			if event.Change == detect.Cleared {
				outcome.findings = append(outcome.findings, event.Finding)
			}
		}
	}
	outcome.findings = append(outcome.findings, outcome.last.Findings...)
	slices.SortStableFunc(outcome.findings, model.ByGravity)
	return outcome, nil
}

// compareWithLive says where the replay cannot be taken at its word, and reports whether it lacks a finding of the live run.
// That may have rested on what was usual for hours, which some minutes do not show.
func (o replayOutcome) compareWithLive(c console, incident recording.Incident) (unrepeated bool) {
	if incident.HasConfig() {
		fmt.Fprintln(c.err, "kvscope: judging by the config that was in force when it was recorded; --config.file replaces it")
	}
	for _, live := range incident.LiveFindings() {
		repeats := func(f model.Finding) bool {
			return f.Kind == live.Kind && (f.Engine == live.Engine || strings.HasSuffix(f.Engine, "/"+live.Engine))
		}
		if !slices.ContainsFunc(o.findings, repeats) {
			fmt.Fprintf(c.err, "kvscope: %s: %s / %s was raised live at %s, and the replay does not repeat it\n", live.Engine, live.Kind, live.Cause, wording.Clock(live.RaisedAt))
			unrepeated = true
		}
	}
	return unrepeated
}

// printBlindSpots keeps an empty list of findings from passing for good health.
func (o replayOutcome) printBlindSpots(c console) {
	for _, assessment := range o.last.Engines {
		for _, blind := range report.BlindSpots(o.atEnd[assessment.Engine.Name]) {
			fmt.Fprintf(c.err, "kvscope: %s: at the end, %s\n", assessment.Engine.Name, blind)
		}
	}
	for _, doubt := range o.coverage.Doubts() {
		fmt.Fprintln(c.err, "kvscope:", doubt)
	}
}

func (o replayOutcome) print(c console) {
	fmt.Fprintf(c.out, "Replayed %s from %s.\n", o.last.Time.Sub(o.start).Round(time.Second), wording.Clock(o.start))
	for _, assessment := range o.last.Engines {
		fmt.Fprintf(c.out, "  %s: role %s, pool %s\n", assessment.Engine.Name, assessment.Role, assessment.Engine.Pool)
		for _, blind := range report.BlindSpots(o.atEnd[assessment.Engine.Name]) {
			fmt.Fprintf(c.out, "    at the end, %s\n", blind)
		}
	}
	for _, finding := range o.findings {
		fmt.Fprint(c.out, "\n", report.Text(finding))
	}
	fmt.Fprint(c.out, o.coverage.Conclusion(o.findings))
}
