package main

import (
	"errors"
	"fmt"
	"math"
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

const (
	// notificationWait is how long a notification may trail its transfer. One that is not lost takes milliseconds.
	notificationWait = 5 * time.Second
	// minEvery keeps a sidecar from spinning on a target that fails at once.
	minEvery = 100 * time.Millisecond
)

type probeFlags struct {
	prober                 canary.Prober
	listen, tokenFile      string
	peers, sideChannels    []string
	maxSize                size
	every                  time.Duration
	asJSON, worker, gpuSet bool
}

func addProbeFlags(cmd *kingpin.CmdClause) *probeFlags {
	f := new(probeFlags)
	setup, plan := &f.prober.Setup, &f.prober.Plan
	setup.Command, plan.NotificationWait = []string{os.Args[0], "probe", "--worker"}, notificationWait
	cmd.Flag("listen", "Respond to peers at this address.").PlaceHolder("[HOST]:PORT").StringVar(&f.listen)
	cmd.Flag("listen.max-size", "The largest transfer that a peer may ask for.").Default("256MiB").SetValue(&f.maxSize)
	cmd.Flag("peer", "Probe a listener, and not this machine alone. Repeatable.").PlaceHolder("HOST:PORT").StringsVar(&f.peers)
	cmd.Flag("token-file", "The secret that a listener and its peers share. By default it is $"+canary.TokenVariable+".").PlaceHolder("FILE").StringVar(&f.tokenFile)
	cmd.Flag("side-channel", "Greet an engine's side channel, and send it no message. Needs no NIXL. Repeatable.").PlaceHolder("HOST:PORT").StringsVar(&f.sideChannels)
	cmd.Flag("library", "The path of libnixl_capi.so. By default that of the Python installation.").PlaceHolder("FILE").StringVar(&setup.Library)
	cmd.Flag("memory", "Where this side's buffer lies: host or gpu.").Default(string(nixlprobe.Host)).EnumVar((*string)(&setup.Memory), string(nixlprobe.Host), string(nixlprobe.GPU))
	cmd.Flag("gpu", "The CUDA ordinal of the GPU, for --memory gpu.").Default("0").IsSetByUser(&f.gpuSet).IntVar(&setup.GPU)
	cmd.Flag("size", "Sizes of the transfers.").Default("4KiB,1MiB,16MiB").SetValue(list{&plan.Sizes, parseSize})
	cmd.Flag("descriptors", "Numbers of descriptors to split each size into.").Default("1,128").SetValue(list{&plan.Descriptors, parseCount})
	cmd.Flag("repeats", "How often to read, and to write, each of those.").Default("3").IntVar(&plan.Repeats)
	cmd.Flag("timeout", "The deadline of a round.").Default("1m").DurationVar(&f.prober.Timeout)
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
	case f.prober.Timeout <= 0:
		return errors.New("--timeout must be above zero")
	case f.every != 0 && f.every < minEvery:
		return fmt.Errorf("--every must be at least %s", minEvery)
	case f.prober.Setup.GPU < 0 || f.gpuSet && f.prober.Setup.Memory != nixlprobe.GPU:
		return errors.New("--gpu takes an ordinal from 0, and needs --memory gpu")
	case f.onlyListens() && aimed:
		return errors.New("--listen goes with --peer or --side-channel only under --every")
	case f.asJSON && (f.listen != "" || f.every != 0):
		return errors.New("--json is for a single run; under --every, /api/v1/probe has the same")
	}
	return f.prober.Plan.Validate()
}

func (f *probeFlags) targets() (targets []canary.Target, err error) {
	for i, address := range slices.Concat(f.peers, f.sideChannels) {
		host, port, err := net.SplitHostPort(address)
		if number, _ := strconv.ParseUint(port, 10, 64); err != nil || host == "" || number < 1 || number > math.MaxUint16 {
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

// size is a flag that takes a number of bytes, with or without a unit.
type size int64

func (s *size) String() string { return fmt.Sprint(int64(*s)) }

func (s *size) Set(text string) error {
	n, err := parseSize(text)
	*s = size(n)
	return err
}

// list is a flag that takes numbers between commas.
type list struct {
	values *[]int64
	parse  func(string) (int64, error)
}

func (l list) String() string { return fmt.Sprint(*l.values) }

func (l list) Set(text string) error {
	*l.values = nil
	for item := range strings.SplitSeq(text, ",") {
		value, err := l.parse(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		*l.values = append(*l.values, value)
	}
	return nil
}

func parseCount(text string) (int64, error) {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a number", text)
	}
	return count, nil
}

func parseSize(text string) (int64, error) {
	bytes, err := parseCount(text)
	if err != nil {
		bytes, err = units.ParseStrictBytes(text)
	}
	if err != nil || bytes < 1 {
		return 0, fmt.Errorf("%q is not a size such as 4096, 64KiB or 16MiB", text)
	}
	return bytes, nil
}
