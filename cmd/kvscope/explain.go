package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/alecthomas/kingpin/v2"
	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/explain"
	"github.com/kvscope/kvscope/internal/report"
)

func explainCommand(cmd *kingpin.CmdClause) command {
	files := cmd.Arg("file", "Logs of prefill, decode or their router; - is standard input.").Default("-").Strings()
	asJSON := cmd.Flag("json", "Print the findings as JSON.").Bool()
	configFile := cmd.Flag("config.file", "YAML file whose log_patterns add to the known lines.").PlaceHolder("FILE").String()

	return func(ctx context.Context, c console) error {
		if err := userfile.CopyPipes(ctx, configFile); err != nil {
			return err
		}
		cfg, err := config.Open(*configFile)
		if err != nil {
			return err
		}
		explainer, err := explain.New(cfg.Current().LogPatterns())
		if err != nil {
			return err
		}
		var cutShort bool
		for _, file := range *files {
			err := interruptibly(ctx, func() error { return readLog(explainer, file, c) })
			switch {
			case errors.Is(err, explain.ErrCutShort):
				fmt.Fprintln(c.err, "kvscope:", err)
				cutShort = true
			case err != nil:
				return err
			}
		}
		for _, note := range explainer.Notes() {
			fmt.Fprintln(c.err, "kvscope:", note)
		}

		findings := explainer.Findings()
		switch {
		case cutShort && len(findings) == 0:
			return errors.New("nothing was found, but not all of the log could be read")
		case *asJSON:
			err = report.JSONWith(c.out, findings, "reading", explainer.Account())
		default:
			_, err = fmt.Fprint(c.out, explainer.Text())
		}
		if err == nil && len(findings) > 0 {
			return errFindings
		}
		return err
	}
}

func readLog(explainer *explain.Explainer, path string, c console) error {
	// kingpin gives a lone - as an empty argument.
	if path == "-" || path == "" {
		if _, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS); err == nil {
			fmt.Fprintln(c.err, "kvscope: paste a log, then press Ctrl-D")
		}
		return explainer.Read("stdin", os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode().Type() == fs.ModeDir {
		return fmt.Errorf("%s is a folder: name the logs in it", path)
	}
	return explainer.Read(path, file)
}

// interruptibly returns at a signal, even if read still waits for a pipe or a terminal.
func interruptibly(ctx context.Context, read func() error) error {
	done := make(chan error, 1)
	go func() { done <- read() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errInterrupted
	}
}
