package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/collectors"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
)

const minInterval = 100 * time.Millisecond

// now is the clock of the rounds. Only soak.go replaces it.
var now = time.Now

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
	// parsed has the options that a flag gives as they are.
	parsed     watch.Options
	engines    *[]string
	kubernetes *kubeFlags
	configFile *string
	// collectors are the switches of the sources, by name.
	collectors map[string]*bool
}

func addWatchFlags(cmd *kingpin.CmdClause) *watchFlags {
	f := &watchFlags{collectors: map[string]*bool{}}
	o := &f.parsed
	f.engines = cmd.Flag("engine", "An engine to watch, as URL[,name=N][,role=prefill|decode|aggregated][,pool=P][,log=FILE][,pid=PID]"+
		"[,token-file=FILE][,ca-file=FILE]. Repeatable.").PlaceHolder("URL,...").Strings()
	cmd.Flag("discover", "Find the engines on this node through /proc.").Default("true").BoolVar(&o.Discover)
	cmd.Flag("interval", "Time between rounds of reading the engines.").Default("5s").DurationVar(&o.Interval)
	f.configFile, f.kubernetes = configFlag(cmd), addKubeFlags(cmd)

	var settings collectors.Options
	cmd.Flag("path.procfs", "Where the node's proc filesystem is mounted.").Default("/proc").StringVar(&o.ProcPath)
	cmd.Flag("path.sysfs", "Where the node's sys filesystem is mounted.").Default("/sys").StringVar(&o.SysPath)
	cmd.Flag("path.varlog", "Where the node's /var/log is mounted, for Kubernetes' pod logs.").Default("/var/log").StringVar(&o.VarLogPath)
	cmd.Flag("path.docker", "Where Docker's data root is mounted, for its containers' logs.").Default("/var/lib/docker").StringVar(&settings.DockerPath)

	o.Sources = collectors.All(&settings)
	for _, source := range o.Sources {
		if about := source.Describe(); about.Help != "" {
			f.collectors[about.Name] = cmd.Flag("collector."+about.Name, about.Help).Default("true").Bool()
		}
	}
	cmd.Flag("collector.vllm.timeout", "Longest wait for one scrape of an engine, or one read of any other source.").Default("4s").DurationVar(&o.Timeout)
	cmd.Flag("collector.ebpf.return-probes", "Also trace NIXL's status codes and handshakes. "+
		"RISK: a C++ exception that passes through a probed function then aborts the engine.").BoolVar(&settings.Trace.ReturnProbes)
	cmd.Flag("collector.rdma.devices", "Read only the RDMA devices whose names match this.").PlaceHolder("REGEX").RegexpVar(&settings.RDMADevices)
	addGPUFlags(cmd, &settings.GPUs)
	return f
}

// options checks the flags, and opens the config file.
func (f *watchFlags) options(ctx context.Context, logger *slog.Logger) (watch.Options, *config.File, error) {
	options := f.parsed
	options.Now = now
	options.Logger, options.OnlyOwnUser, options.Off = logger, discover.InOwnJob(), map[string]bool{}
	for name, on := range f.collectors {
		options.Off[name] = !*on
	}
	if err := checkInterval(options.Interval); err != nil {
		return options, nil, err
	}
	if options.Timeout <= 0 {
		return options, nil, errors.New("--collector.vllm.timeout must be above zero")
	}
	if err := f.chooseEngines(&options); err != nil {
		return options, nil, err
	}
	if err := f.checkFiles(ctx, &options); err != nil {
		return options, nil, err
	}
	file, err := config.Open(*f.configFile)
	if err != nil {
		return options, nil, err
	}
	options.Config = file.Current
	return options, file, nil
}

// chooseEngines names the node, and says where its engines are looked for.
func (f *watchFlags) chooseEngines(options *watch.Options) error {
	node, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("this node's name: %w", err)
	}
	options.Kubernetes, err = f.kubernetes.choose(kube.InCluster(), options.Logger)
	switch {
	case err != nil:
		return err
	case options.Kubernetes != nil:
		node = options.Kubernetes.Node
	case !options.Discover && len(*f.engines) == 0:
		return errors.New("with --no-discover there is nothing to watch: give an --engine, or --kubernetes")
	}
	options.Node = model.CleanLabel(node)
	for _, text := range *f.engines {
		spec, err := watch.ParseSpec(text, options.Node)
		if err != nil {
			return err
		}
		options.Specs = append(options.Specs, spec)
	}
	return nil
}

// checkFiles makes the files that the flags name fit to be read again and again, and tries those of the engines.
func (f *watchFlags) checkFiles(ctx context.Context, options *watch.Options) error {
	paths := []*string{f.configFile, &f.kubernetes.options.Kubeconfig}
	for i := range options.Specs {
		spec := &options.Specs[i]
		paths = append(paths, &spec.TokenFile, &spec.TLS.CAFile, &spec.TLS.CertFile, &spec.TLS.KeyFile)
	}
	if err := userfile.CopyPipes(ctx, paths...); err != nil {
		return err
	}
	for _, spec := range options.Specs {
		if err := collectors.CheckSpec(spec); err != nil {
			return err
		}
	}
	return nil
}
