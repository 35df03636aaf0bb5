package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/collectors/gpu"
	"github.com/kvscope/kvscope/ebpf"
	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

const minInterval = 100 * time.Millisecond

func checkInterval(interval time.Duration) error {
	if interval < minInterval {
		return fmt.Errorf("--interval must be at least %s", minInterval)
	}
	return nil
}

func configFlag(cmd *kingpin.CmdClause) *string {
	return cmd.Flag("config.file", "YAML file that sets role, pool, thresholds and mutes for chosen engines.").PlaceHolder("FILE").String()
}

// watchFlags are shared by the commands that look at a live node.
type watchFlags struct {
	engines                   *[]string
	discover, vllm, connector *bool
	interval, timeout         *time.Duration
	procPath, sysPath         *string
	logs, sockets, host       *bool
	ebpf, returnProbes        *bool
	rdma                      *bool
	rdmaDevices               **regexp.Regexp
	gpus                      *gpu.Options
	kubernetes                *kubeFlags
	varLogPath, dockerPath    *string
	configFile                *string
}

func addWatchFlags(cmd *kingpin.CmdClause) watchFlags {
	return watchFlags{
		engines: cmd.Flag("engine", "An engine to watch, as URL[,name=N][,role=prefill|decode|aggregated][,pool=P][,log=FILE][,pid=PID]"+
			"[,token-file=FILE][,ca-file=FILE]. Repeatable.").PlaceHolder("URL,...").Strings(),
		discover:   cmd.Flag("discover", "Find the engines on this node through /proc.").Default("true").Bool(),
		interval:   cmd.Flag("interval", "Time between looks at the engines.").Default("5s").Duration(),
		configFile: configFlag(cmd),
		procPath:   cmd.Flag("path.procfs", "Where the node's proc filesystem is mounted.").Default("/proc").String(),
		sysPath:    cmd.Flag("path.sysfs", "Where the node's sys filesystem is mounted.").Default("/sys").String(),
		vllm:       cmd.Flag("collector.vllm", "Read each engine's metrics page.").Default("true").Bool(),
		connector:  cmd.Flag("collector.connector", "Read the NIXL connector's state from each worker's memory.").Default("true").Bool(),
		logs:       cmd.Flag("collector.logs", "Follow each engine's output.").Default("true").Bool(),
		sockets:    cmd.Flag("collector.sockets", "Read each engine's socket table and TCP bytes.").Default("true").Bool(),
		host:       cmd.Flag("collector.host", "Read the addresses, RDMA devices and limits that each engine has.").Default("true").Bool(),
		ebpf:       cmd.Flag("collector.ebpf", "Trace NIXL's transfers by peer, with uprobes on the workers.").Default("true").Bool(),
		returnProbes: cmd.Flag("collector.ebpf.return-probes", "Also trace NIXL's status codes and handshakes. "+
			"RISK: a C++ exception that passes through a probed function then aborts the engine.").Bool(),
		rdma:        cmd.Flag("collector.rdma", "Read the RDMA ports' state and counters from sysfs.").Default("true").Bool(),
		rdmaDevices: cmd.Flag("collector.rdma.devices", "Read only the RDMA devices whose names match this.").PlaceHolder("REGEX").Regexp(),
		gpus:        addGPUFlags(cmd),
		kubernetes:  addKubeFlags(cmd),
		varLogPath:  cmd.Flag("path.varlog", "Where the node's /var/log is mounted, for Kubernetes' pod logs.").Default("/var/log").String(),
		dockerPath:  cmd.Flag("path.docker", "Where Docker's data root is mounted, for its containers' logs.").Default("/var/lib/docker").String(),
		timeout:     cmd.Flag("collector.vllm.timeout", "Longest wait for one metrics page, or one reading of an engine's workers.").Default("4s").Duration(),
	}
}

func (f watchFlags) options(logger *slog.Logger) (watch.Options, error) {
	if err := checkInterval(*f.interval); err != nil {
		return watch.Options{}, err
	}
	host, err := os.Hostname()
	options := watch.Options{
		Discover: *f.discover, ProcPath: *f.procPath, SysPath: *f.sysPath, Node: model.CleanLabel(host),
		Interval: *f.interval, Timeout: *f.timeout, NoVLLM: !*f.vllm, NoConnector: !*f.connector, Logger: logger,
		NoSockets: !*f.sockets, NoHost: !*f.host, OnlyOwnUser: discover.InOwnJob(),
		Links: watch.LinkOptions{NoRDMA: !*f.rdma, Devices: *f.rdmaDevices, GPUs: f.gpus},
		Logs:  watch.LogOptions{Off: !*f.logs, VarLogPath: *f.varLogPath, DockerPath: *f.dockerPath},
	}
	if *f.ebpf {
		options.Trace = &ebpf.Options{ProcPath: *f.procPath, ReturnProbes: *f.returnProbes}
	}
	if err != nil {
		return options, fmt.Errorf("this node's name: %w", err)
	}
	if options.Kubernetes, err = f.kubernetes.choose(kube.InCluster(), logger); options.Kubernetes != nil {
		options.Node = model.CleanLabel(options.Kubernetes.Node)
	}
	switch {
	case err != nil:
		return options, err
	case options.Timeout <= 0:
		return options, errors.New("--collector.vllm.timeout must be above zero")
	case !options.Discover && options.Kubernetes == nil && len(*f.engines) == 0:
		return options, errors.New("with --no-discover there is nothing to watch: give an --engine, or --kubernetes")
	}
	for _, text := range *f.engines {
		spec, err := watch.ParseSpec(text, options.Node)
		if err != nil {
			return options, err
		}
		options.Specs = append(options.Specs, spec)
	}
	return options, nil
}
