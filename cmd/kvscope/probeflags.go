package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/alecthomas/units"

	"github.com/kvscope/kvscope/internal/canary"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/nixlprobe"
)

const notificationWait = 5 * time.Second

type probeFlags struct {
	listen, tokenFile, library, memory string
	peers, sideChannels                []string
	sizes, descriptors, maxSize        string
	repeats, gpu                       int
	timeout, every                     time.Duration
	asJSON, worker, gpuSet             bool
}

func addProbeFlags(cmd *kingpin.CmdClause) *probeFlags {
	f := new(probeFlags)
	cmd.Flag("listen", "Respond to peers at this address.").PlaceHolder("[HOST]:PORT").StringVar(&f.listen)
	cmd.Flag("listen.max-size", "The largest transfer that a peer may ask for.").Default("256MiB").StringVar(&f.maxSize)
	cmd.Flag("peer", "Probe a listener, and not this machine alone. Repeatable.").PlaceHolder("HOST:PORT").StringsVar(&f.peers)
	cmd.Flag("token-file", "The secret that a listener and its peers share. By default it is $"+canary.TokenVariable+".").PlaceHolder("FILE").StringVar(&f.tokenFile)
	cmd.Flag("side-channel", "Greet an engine's side channel, and send it no message. Needs no NIXL. Repeatable.").PlaceHolder("HOST:PORT").StringsVar(&f.sideChannels)
	cmd.Flag("library", "The path of libnixl_capi.so. By default that of the Python installation.").PlaceHolder("FILE").StringVar(&f.library)
	cmd.Flag("memory", "Where this side's buffer lies: host or gpu.").Default(string(nixlprobe.Host)).EnumVar(&f.memory, string(nixlprobe.Host), string(nixlprobe.GPU))
	cmd.Flag("gpu", "The CUDA ordinal of the GPU, for --memory gpu.").Default("0").IsSetByUser(&f.gpuSet).IntVar(&f.gpu)
	cmd.Flag("size", "Sizes of the transfers.").Default("4KiB,1MiB,16MiB").StringVar(&f.sizes)
	cmd.Flag("descriptors", "Numbers of descriptors to split each size into.").Default("1,128").StringVar(&f.descriptors)
	cmd.Flag("repeats", "How often to read, and to write, each of those.").Default("3").IntVar(&f.repeats)
	cmd.Flag("timeout", "The deadline of a round.").Default("1m").DurationVar(&f.timeout)
	cmd.Flag("every", "Keep probing at this interval, and export the results.").PlaceHolder("DURATION").DurationVar(&f.every)
	cmd.Flag("json", "Print the findings and the rounds as JSON.").BoolVar(&f.asJSON)
	cmd.Flag("worker", "Be the child process of a round.").Hidden().BoolVar(&f.worker)
	return f
}

func (f *probeFlags) onlyListens() bool { return f.listen != "" && f.every == 0 }

func (f *probeFlags) check() error {
	switch aimed := len(f.peers)+len(f.sideChannels) > 0; {
	case !nixlprobe.Available && (len(f.sideChannels) == 0 || len(f.peers) > 0 || f.listen != ""):
		return fmt.Errorf("%w; only probe --side-channel works without it", nixlprobe.ErrNoCgo)
	case f.timeout <= 0:
		return errors.New("--timeout must be above zero")
	case f.every != 0 && f.every < 100*time.Millisecond:
		return errors.New("--every must be at least 100ms")
	case f.gpu < 0 || f.gpuSet && f.memory != string(nixlprobe.GPU):
		return errors.New("--gpu takes an ordinal from 0, and needs --memory gpu")
	case f.onlyListens() && aimed:
		return errors.New("--listen goes with --peer or --side-channel only under --every")
	case f.asJSON && (f.listen != "" || f.every != 0):
		return errors.New("--json is for a single run; under --every, /api/v1/probe has the same")
	}
	return nil
}

func (f *probeFlags) targets() (targets []canary.Target, err error) {
	for i, address := range slices.Concat(f.peers, f.sideChannels) {
		host, port, err := net.SplitHostPort(address)
		if number, _ := strconv.ParseUint(port, 10, 64); err != nil || host == "" || number < 1 || number > 65535 {
			return nil, fmt.Errorf("%q is not HOST:PORT", address)
		}
		target := canary.Target{Check: model.ProbeNIXL, Address: address}
		if i >= len(f.peers) {
			target.Check = model.ProbeSideChannel
		}
		if !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	if len(targets) == 0 {
		targets = []canary.Target{{Check: model.ProbeNIXL, Address: canary.Self}}
	}
	return targets, nil
}

func (f *probeFlags) prober() (p *canary.Prober, err error) {
	p = &canary.Prober{
		Setup:   canary.Setup{Command: []string{os.Args[0], "probe", "--worker"}, Library: f.library, Memory: nixlprobe.Memory(f.memory), GPU: f.gpu},
		Plan:    canary.Plan{Repeats: f.repeats, NotificationWait: notificationWait},
		Timeout: f.timeout,
	}
	if p.Plan.Sizes, err = parseList(f.sizes, parseSize); err != nil {
		return nil, fmt.Errorf("--size: %w", err)
	}
	if p.Plan.Descriptors, err = parseList(f.descriptors, parseCount); err != nil {
		return nil, fmt.Errorf("--descriptors: %w", err)
	}
	if err := p.Plan.Validate(); err != nil {
		return nil, err
	}
	if f.listen != "" || len(f.peers) > 0 {
		p.Token, err = canary.ReadToken(f.tokenFile)
	}
	return p, err
}

func parseList(list string, parse func(string) (int64, error)) (values []int64, err error) {
	for text := range strings.SplitSeq(list, ",") {
		value, err := parse(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func parseCount(text string) (int64, error) {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a number", text)
	}
	return count, nil
}

func parseSize(text string) (size int64, err error) {
	if size, err = parseCount(text); err != nil {
		size, err = units.ParseStrictBytes(text)
	}
	if err != nil || size < 1 {
		return 0, fmt.Errorf("%q is not a size such as 4096, 64KiB or 16MiB", text)
	}
	return size, nil
}
