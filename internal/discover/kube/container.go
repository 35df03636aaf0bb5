package kube

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/engine/launch"
)

// Container is all that is kept of a container.
type Container struct {
	Name string
	// ID is the runtime's, without its prefix. It changes with each start.
	ID      string
	Running bool
	// Command is nil unless its spec starts an engine. PortSure says that nothing unknown may change its port.
	Command  *engine.Command
	PortSure bool
	// Annotated and Suspected mark one without a Command that its pod's annotations or labels point to.
	Annotated, Suspected bool
	// Ports are the TCP ports that it declares, and StackPort the one of them that its stack serves metrics on.
	Ports     []int
	StackPort int
	// Probes has one entry for each port that is probed.
	Probes []Probe

	sideChannels []int
	// nvidiaGPUs is set if it asks for some.
	nvidiaGPUs bool
}

// Probe is a port at the pod's IP to which the kubelet sends HTTP.
type Probe struct {
	Port int
	TLS  bool
	// Reported is set if the pod's status shows the outcome, as it does not for a liveness probe. Passed is set if that is good.
	Reported, Passed bool
}

// IsEngine reports whether the container runs an engine, or may.
func (c *Container) IsEngine() bool { return c.Command != nil || c.Annotated || c.Suspected }

// Reserves reports whether its spec shows that port may be a side channel or an event publisher.
func (c *Container) Reserves(port int) bool {
	return slices.Contains(c.sideChannels, port) || c.Command != nil && c.Command.Reserves(port)
}

// ProbeAt returns the probe of a port. Its Port is zero if there is none.
func (c *Container) ProbeAt(port int) Probe {
	for _, probe := range c.Probes {
		if probe.Port == port {
			return probe
		}
	}
	return Probe{}
}

// maxContainers bounds the work that one pod can cause.
const maxContainers = 32

func containersOf(pod *apiPod) []Container {
	// An init container that keeps running is a sidecar.
	specs := slices.Clone(pod.Spec.Containers)
	for _, spec := range pod.Spec.InitContainers {
		if spec.RestartPolicy == "Always" {
			specs = append(specs, spec)
		}
	}
	statuses := slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
	containers := make([]Container, len(specs))
	for i := range specs {
		spec, c := &specs[i], &containers[i]
		var status apiContainerStatus
		if at := slices.IndexFunc(statuses, func(s apiContainerStatus) bool { return s.Name == spec.Name }); at >= 0 {
			status = statuses[at]
		}
		c.Name, c.Running = spec.Name, status.State.Running != nil
		_, c.nvidiaGPUs = spec.Resources.Limits["nvidia.com/gpu"]
		_, c.ID, _ = strings.Cut(status.ContainerID, "://")
		if i < maxContainers {
			resolved := resolve(pod, spec)
			c.Command, c.PortSure = engines.ParseContainer(resolved)
			c.sideChannels = engines.SideChannels(resolved.Env)
		}
		for _, port := range spec.Ports {
			if cmp.Or(port.Protocol, "TCP") == "TCP" {
				c.Ports = append(c.Ports, port.ContainerPort)
			}
		}
		c.addProbe(spec, spec.ReadinessProbe, status.Ready)
		c.addProbe(spec, spec.StartupProbe, status.Started)
		c.addProbe(spec, spec.LivenessProbe, false)
	}
	return containers
}

func (c *Container) addProbe(spec *apiContainer, probe *apiProbe, passed bool) {
	if probe == nil || probe.HTTPGet == nil || probe.HTTPGet.Host != "" {
		return
	}
	var port int
	switch given := probe.HTTPGet.Port.(type) {
	case float64:
		port = int(given)
	case string:
		port = namedPort(spec, given)
	}
	// A liveness probe is added last, so an earlier probe of its port keeps Reported.
	if at := slices.IndexFunc(c.Probes, func(p Probe) bool { return p.Port == port }); at >= 0 {
		c.Probes[at].Passed = c.Probes[at].Passed || passed
	} else if port != 0 {
		c.Probes = append(c.Probes, Probe{Port: port, TLS: probe.HTTPGet.Scheme == "HTTPS", Reported: probe != spec.LivenessProbe, Passed: passed})
	}
}

func namedPort(spec *apiContainer, name string) int {
	for _, port := range spec.Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	return 0
}

var reference = regexp.MustCompile(`\$\$|\$\([\w.-]+\)`)

// maxExpandedBytes bounds what one container's references expand to.
const maxExpandedBytes = 256 << 10

// resolve expands $(NAME) as the kubelet does. Secrets and ConfigMaps are never read, so their values are unknown.
// https://kubernetes.io/docs/tasks/inject-data-application/define-interdependent-environment-variables/
func resolve(pod *apiPod, spec *apiContainer) launch.Container {
	resolved := launch.Container{Image: spec.Image, Env: map[string]string{}, Follower: cmp.Or(pod.Labels[labelWorkerIndex], "0") != "0"}
	budget := maxExpandedBytes
	expand := func(text string) string {
		return reference.ReplaceAllStringFunc(text, func(found string) string {
			if found == "$$" {
				return "$"
			}
			value, known := resolved.Env[found[2:len(found)-1]]
			budget -= len(value)
			if !known || budget < 0 {
				return launch.Unknown
			}
			return value
		})
	}
	for _, variable := range spec.Env {
		value := expand(variable.Value)
		if variable.ValueFrom != nil {
			value = cmp.Or(field(pod, variable.ValueFrom.FieldRef.FieldPath), launch.Unknown)
		}
		resolved.Env[variable.Name] = value
	}
	for _, word := range spec.Command {
		resolved.Command = append(resolved.Command, expand(word))
	}
	for _, word := range spec.Args {
		resolved.Args = append(resolved.Args, expand(word))
	}
	return resolved
}

// field returns a value of the downward API, or nothing.
func field(pod *apiPod, path string) string {
	if label, isLabel := strings.CutPrefix(path, "metadata.labels['"); isLabel {
		return pod.Labels[strings.TrimSuffix(label, "']")]
	}
	return map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "spec.nodeName": pod.Spec.NodeName,
		"status.podIP": pod.Status.PodIP, "status.hostIP": pod.Status.HostIP,
	}[path]
}
