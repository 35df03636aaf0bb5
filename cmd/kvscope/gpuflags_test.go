package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/collectors/gpu"
)

func TestGPUFlags(t *testing.T) {
	for arguments, want := range map[string]gpu.Options{
		"": {Exporter: true, NVML: true, DCGM: true, NVMLLibrary: "libnvidia-ml.so.1"},
		"--no-collector.nvml --collector.nvml.library=/l --collector.dcgm.address=/s --collector.dcgm.embedded": {
			Exporter: true, DCGM: true, NVMLLibrary: "/l", DCGMAddress: "/s", DCGMEmbedded: true,
		},
		"--no-collector.dcgm --no-collector.dcgm.exporter --collector.dcgm.profiling": {NVML: true, NVMLLibrary: "libnvidia-ml.so.1", DCGMProfiling: true},
	} {
		app := kingpin.New("kvscope", "")
		got := new(gpu.Options)
		addGPUFlags(app.Command("serve", "").Default(), got)
		if _, err := app.Parse(strings.Fields(arguments)); err != nil || *got != want {
			t.Errorf("%q: got %+v (error %v), want %+v", arguments, *got, err, want)
		}
	}
}

func TestExporterURL(t *testing.T) {
	for given, want := range map[string]string{"localhost:9400": "http://localhost:9400/metrics", "ftp://a": "must begin with http://", "9400": "a host and a valid port"} {
		app := kingpin.New("kvscope", "")
		options := new(gpu.Options)
		addGPUFlags(app.Command("serve", "").Default(), options)
		_, err := app.Parse([]string{"--collector.dcgm.exporter-url", given})
		if got := fmt.Sprint(options.ExporterURL, err); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", given, got, want)
		}
	}
}
