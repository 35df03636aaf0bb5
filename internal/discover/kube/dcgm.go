package kube

import (
	"cmp"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
)

// This file finds the node's dcgm-exporter.

type dcgmExporter struct {
	port int
	tls  bool
}

// dcgmExporterOf goes by the name of the image or the container. The GPU Operator, NVIDIA's chart and GKE share no label.
func dcgmExporterOf(pod *apiPod, containers []Container) dcgmExporter {
	const name, defaultPort = "dcgm-exporter", 9400
	for i := range pod.Spec.Containers {
		spec, c := &pod.Spec.Containers[i], &containers[i]
		if !c.Running || c.IsEngine() || !strings.Contains(path.Base(spec.Image), name) && !strings.Contains(spec.Name, name) {
			continue
		}
		found := dcgmExporter{port: cmp.Or(namedPort(spec, "metrics"), defaultPort)}
		if len(c.Ports) == 1 {
			found.port = c.Ports[0]
		}
		// Where others share its address, the usual port may be a ZeroMQ server's, which one HTTP request can end.
		shared := pod.Spec.HostNetwork || slices.ContainsFunc(containers, func(c Container) bool { return c.IsEngine() })
		if shared && !slices.Contains(c.Ports, found.port) && c.ProbeAt(found.port).Port == 0 {
			continue
		}
		found.tls = c.ProbeAt(found.port).TLS
		return found
	}
	return dcgmExporter{}
}

// DCGMExporter returns the URL of the metrics of a running dcgm-exporter, or nil. A DaemonSet's comes before any other.
func (v View) DCGMExporter() (metrics *url.URL) {
	for _, pod := range v.Pods {
		if pod.dcgm.port == 0 || pod.Ended || !pod.HasAddress() || v.Reserves(pod, pod.dcgm.port) {
			continue
		}
		metrics = &url.URL{Scheme: "http", Host: netip.AddrPortFrom(pod.IP, uint16(pod.dcgm.port)).String(), Path: "/metrics"}
		if pod.dcgm.tls {
			metrics.Scheme = "https"
		}
		if strings.HasPrefix(pod.Workload, "DaemonSet/") {
			break
		}
	}
	return metrics
}

// EnginesHaveGPUs reports whether a running engine's container was given NVIDIA GPUs.
func (v View) EnginesHaveGPUs() bool {
	return slices.ContainsFunc(v.Pods, func(pod *Pod) bool {
		return !pod.Access.Ignore && slices.ContainsFunc(pod.Containers, func(c Container) bool { return c.Running && c.IsEngine() && c.nvidiaGPUs })
	})
}
