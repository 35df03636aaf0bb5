package kube

import (
	"fmt"
	"testing"
)

func TestFindsDCGMExporter(t *testing.T) {
	const running = "{running: {}}"
	pod := func(container, state string) *Pod {
		return parsed(t, "{spec: {containers: [{name: c, %s}]}, status: {podIP: 192.0.2.7, containerStatuses: [{name: c, state: %s}]}}", container, state)
	}
	const exporter = "image: example.test/k8s/dcgm-exporter:4"
	for want, pods := range map[string][]*Pod{
		"http://192.0.2.7:9400/metrics":  {pod("image: other", running), pod("image: example.test/gke-dcgm-exporter@sha256:0", running)},
		"https://192.0.2.7:9500/metrics": {pod(exporter+", ports: [{containerPort: 9500}], livenessProbe: {httpGet: {port: 9500, scheme: HTTPS}}", running)},
		"<nil>": {
			pod(exporter, "{waiting: {}}"), pod("image: example.test/dcgm-exporter/other:1", running),
			// On the host's network, its port is an engine's side channel.
			pod(exporter+", ports: [{containerPort: 5600}]", running), pod("command: [vllm, serve, m]", running),
		},
	} {
		if got := fmt.Sprint(View{Pods: pods}.DCGMExporter()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDCGMExportersPortIsNotGuessedAtASharedAddress(t *testing.T) {
	const onHost, besideEngine = "hostNetwork: true, containers: [", "containers: [{name: e, command: [vllm, serve, m]}, "
	for _, where := range []string{onHost, besideEngine} {
		for shown, want := range map[string]bool{"": false, "ports: [{containerPort: 9400}]": true, "livenessProbe: {httpGet: {port: 9400}}": true} {
			pod := parsed(t, "{spec: {%s{name: dcgm-exporter, %s}]}, status: {podIP: 192.0.2.7, containerStatuses: [{name: dcgm-exporter, state: {running: {}}}]}}", where, shown)
			if got := (View{Pods: []*Pod{pod}}).DCGMExporter(); (got != nil) != want {
				t.Errorf("%s%s: got %v", where, shown, got)
			}
		}
	}
}
