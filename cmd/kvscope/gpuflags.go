package main

import (
	"net/url"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/collectors/gpu"
	"github.com/kvscope/kvscope/internal/watch"
)

func addGPUFlags(cmd *kingpin.CmdClause, o *gpu.Options) {
	cmd.Flag("collector.nvml", "Read the GPUs through the driver's NVML library.").Default("true").BoolVar(&o.NVML)
	cmd.Flag("collector.nvml.library", "Name or path of the NVML library. kvscope runs its code, so no engine may be able to write to it.").
		Default("libnvidia-ml.so.1").StringVar(&o.NVMLLibrary)
	cmd.Flag("collector.dcgm", "Read the GPUs from a DCGM host engine, if libdcgm.so.4 is installed.").Default("true").BoolVar(&o.DCGM)
	cmd.Flag("collector.dcgm.address", "This node's host engine: host:port, the path of a socket, or a tcp://, unix:// or vsock:// URL. "+
		"By default it is port 5555, if nv-hostengine is seen to hold that.").
		PlaceHolder("ADDRESS").StringVar(&o.DCGMAddress)
	cmd.Flag("collector.dcgm.embedded", "Run a host engine inside kvscope instead, at several hundred MiB.").BoolVar(&o.DCGMEmbedded)
	cmd.Flag("collector.dcgm.profiling", "Also watch DCGM's profiling fields, for PCIe traffic. Before Hopper this locks other profilers out.").
		BoolVar(&o.DCGMProfiling)
	cmd.Flag("collector.dcgm.exporter", "Read the GPUs from the metrics of this node's dcgm-exporter pod.").Default("true").BoolVar(&o.Exporter)
	cmd.Flag("collector.dcgm.exporter-url", "The address of this node's dcgm-exporter, where kvscope cannot find its pod.").
		PlaceHolder("URL").SetValue(metricsURLFlag{&o.ExporterURL})
}

// metricsURLFlag takes an address as --engine does.
type metricsURLFlag struct{ url **url.URL }

func (f metricsURLFlag) String() string { return (*f.url).Redacted() }

func (f metricsURLFlag) Set(text string) (err error) {
	*f.url, err = watch.MetricsURL(text)
	return err
}
