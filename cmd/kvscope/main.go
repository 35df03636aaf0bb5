// Command kvscope is a Prometheus exporter that watches KV-cache transfer
// between the prefill and decode engines of vLLM and SGLang.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"
	promslogflag "github.com/prometheus/common/promslog/flag"
	"github.com/prometheus/common/version"
)

// Exit codes.
const (
	exitFindings = 1
	exitFailed   = 2
)

var (
	// errFindings is how a command that judges says that it found something.
	errFindings    = errors.New("there are findings")
	errInterrupted = errors.New("interrupted")
)

// console is where a command writes.
type console struct {
	out, err io.Writer
	log      *slog.Logger
}

// command runs once its flags are parsed.
type command func(ctx context.Context, c console) error

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if version.Version == "" {
		version.Version = "devel"
	}
	app := kingpin.New("kvscope", "Watches KV-cache transfer between the prefill and decode engines of vLLM and SGLang.")
	app.UsageWriter(stdout).ErrorWriter(stderr).Version(version.Print("kvscope")).HelpFlag.Short('h')
	logConfig := &promslog.Config{Writer: stderr}
	promslogflag.AddFlags(app, logConfig)

	commands := map[string]command{
		"serve":   serveCommand(app.Command("serve", "Run the exporter.").Default()),
		"demo":    demoCommand(app.Command("demo", "Run the exporter against simulated engines that break and recover.")),
		"doctor":  doctorCommand(app.Command("doctor", "Look at this node once: its engines, what can be seen of each, and the findings.")),
		"record":  recordCommand(app.Command("record", "Save what the collectors see, for replay or a bug report.")),
		"replay":  replayCommand(app.Command("replay", "Run the detectors on a recording.")),
		"explain": explainCommand(app.Command("explain", "Name the cause of a KV-transfer fault in logs.")),
		"verify":  verifyCommand(app.Command("verify", "Send real requests through a deployment, and prove that KV moved.")),
		"probe":   probeCommand(app.Command("probe", "Move bytes through NIXL itself, and check them.")),

		"generate": generateCommand(app.Command("generate", "Write Prometheus's rules and Grafana's dashboards, fitted to your site.")),
	}
	chosen, err := parseArguments(app, args)
	if err != nil {
		fmt.Fprintf(stderr, "kvscope: %v (see kvscope --help)\n", err)
		return exitFailed
	}

	err = commands[chosen](ctx, console{out: stdout, err: stderr, log: promslog.New(logConfig)})
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errFindings):
		return exitFindings
	default:
		fmt.Fprintf(stderr, "kvscope: %v\n", err)
		return exitFailed
	}
}
