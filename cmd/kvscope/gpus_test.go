//go:build cgo

package main

import (
	"io"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvscope/kvscope/collectors/gpu/nvml/nvmltest"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/discover/kube/kubetest"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestLevelOneReadsItsPodsGPUsFromDCGMExporter(t *testing.T) {
	t.Parallel()
	api := kubetest.Start(t)
	engine := decodePod("llm", discovertest.Bind(t, anyPort).Serve(simulate.NewLive(1, simulate.Deployment{}, workload).Decode()))
	engine.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	api.Put(engine)
	s := serve(t, discovertest.NewNode(t), "%s --no-collector.nvml", levelOne(api))
	defer s.stop()
	s.exports(`reason="hidden",source="dcgm_exporter"} 0`)

	page := discovertest.Bind(t, anyPort).Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL{UUID="GPU-a",namespace="llm",pod="decode-0",container="vllm"} 1000
DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL{UUID="GPU-b",namespace="other",pod="stranger",container="vllm"} 0
`)
	}))
	exporter := kubetest.Pod("gpu-operator", "exporter")
	exporter.Spec.Containers[0].Image, exporter.Spec.Containers[0].Ports = "dcgm-exporter", []corev1.ContainerPort{{ContainerPort: int32(page.Port)}}
	api.Put(exporter)
	scrape := s.exports(`kvscope_engine_gpu_info{engine="llm/decode-0",gpu="GPU-a"`)
	contains(t, scrape, `kvscope_nvlink_combined_bytes_per_second{gpu="GPU-a"} 1.024e+09`)
	lacks(t, scrape, `engine="llm/decode-0",gpu="GPU-b"`)
	lacks(t, scrape, "kvscope_nvlink_receive")
	lacks(t, s.ask(http.MethodGet, "/api/v1/engines"), "stranger")
}

func TestNoDeviceStaysOpenWithoutAnEngine(t *testing.T) {
	t.Parallel()
	driver, node := nvmltest.New(t, nvmltest.NewGPU(0, nvmltest.Hopper)), discovertest.NewNode(t)
	s := serve(t, node, "--interval 100ms --no-collector.ebpf --collector.nvml.library %s", driver.Path)
	defer s.stop()
	const idle = `reason="no_process",source="nvml"} 0`
	s.exports(idle)
	for engines := range 2 {
		if opened := len(driver.Calls("init")); opened != engines {
			t.Fatalf("after %d engines the driver was opened %d times", engines, opened)
		}
		engine := node.Start("vllm serve qwen --headless")
		s.exports(`kvscope_gpu_up{gpu="GPU-0",reason=""} 1`)
		engine.Exit()
		s.exports(idle)
		testenv.Eventually(t, "the driver to be closed", func() bool { return len(driver.Calls("shutdown")) == engines+1 })
	}
}
