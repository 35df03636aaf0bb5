package main

import (
	"strings"
	"testing"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/internal/gpus"
)

func TestGPUFlags(t *testing.T) {
	for arguments, want := range map[string]gpus.Options{
		"": {NVML: true, DCGM: true, NVMLLibrary: "libnvidia-ml.so.1", DCGMAddress: "localhost:5555"},
		"--no-collector.nvml --collector.nvml.library=/l --collector.dcgm.address=/s --collector.dcgm.embedded": {
			DCGM: true, NVMLLibrary: "/l", DCGMAddress: "/s", DCGMEmbedded: true,
		},
		"--no-collector.dcgm --collector.dcgm.profiling": {NVML: true, NVMLLibrary: "libnvidia-ml.so.1", DCGMAddress: "localhost:5555", DCGMProfiling: true},
	} {
		app := kingpin.New("kvscope", "")
		got := addGPUFlags(app.Command("serve", "").Default())
		if _, err := app.Parse(strings.Fields(arguments)); err != nil || *got != want {
			t.Errorf("%q: got %+v (error %v), want %+v", arguments, *got, err, want)
		}
	}
}
