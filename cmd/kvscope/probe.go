package main

import (
	"context"
	"fmt"
	"net"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/exporter-toolkit/web/kingpinflag"
	"golang.org/x/sync/errgroup"

	"github.com/kvscope/kvscope/internal/canary"
	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/model"
)

// probePort is not serve's, so that both can run on the host's network.
const probePort = ":10943"

func probeCommand(cmd *kingpin.CmdClause) command {
	flags := addProbeFlags(cmd)
	webFlags := kingpinflag.AddFlags(cmd, probePort)

	return func(ctx context.Context, c console) error {
		if flags.worker {
			return canary.Work()
		}
		if err := flags.check(); err != nil {
			return err
		}
		if err := userfile.CopyPipes(ctx, &flags.tokenFile, webFlags.WebConfigFile); err != nil {
			return err
		}
		targets, err := flags.targets()
		if err != nil {
			return err
		}
		prober := &flags.prober
		if flags.listen != "" || len(flags.peers) > 0 {
			prober.Token, err = canary.ReadToken(flags.tokenFile)
			if err != nil {
				return err
			}
		}
		if flags.listen == "" && flags.every == 0 {
			return probeOnce(ctx, c, prober, targets, flags.asJSON)
		}

		group, ctx := errgroup.WithContext(ctx)
		if flags.listen != "" {
			group.Go(func() error { return respondToProbes(ctx, c, prober, flags) })
		}
		if flags.every != 0 {
			sidecar := &canary.Sidecar{Prober: prober, Targets: targets, Every: flags.every, Logger: c.log}
			group.Go(func() error { return sidecar.Run(ctx, webFlags) })
		}
		return group.Wait()
	}
}

func probeOnce(ctx context.Context, c console, prober *canary.Prober, targets []canary.Target, asJSON bool) error {
	var results []model.ProbeResult
	for i, target := range targets {
		results = append(results, prober.Run(ctx, target))
		if ctx.Err() != nil {
			return errInterrupted
		}
		if asJSON {
			continue
		}
		if i > 0 {
			fmt.Fprintln(c.out)
		}
		fmt.Fprint(c.out, canary.Text(results[i]))
	}
	if asJSON {
		if err := canary.JSON(c.out, results); err != nil {
			return err
		}
	}
	if len(canary.Findings(results...)) > 0 {
		return errFindings
	}
	return canary.Untested(results)
}

func respondToProbes(ctx context.Context, c console, prober *canary.Prober, flags *probeFlags) error {
	listener := &canary.Listener{Setup: prober.Setup, Token: prober.Token, MaxSize: int64(flags.maxSize), Timeout: prober.Timeout, Logger: c.log}
	// A sidecar must stay up, so it leaves its peers to report a fault here.
	if flags.onlyListens() {
		if err := listener.Try(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
	socket, err := net.Listen("tcp", flags.listen)
	if err != nil {
		return err
	}
	c.log.Info("Waiting for peers", "address", socket.Addr().String())
	return listener.Serve(ctx, socket)
}
