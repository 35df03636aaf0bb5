package kube

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/model"
)

// Names of the annotations.
const (
	annotationRole       = "kvscope.io/role"
	annotationPool       = "kvscope.io/pool"
	AnnotationPort       = "kvscope.io/port"
	annotationScheme     = "kvscope.io/scheme"
	annotationThresholds = "kvscope.io/thresholds"
	annotationIgnore     = "kvscope.io/ignore"
)

// maxAnnotationBytes holds every threshold many times over, and maxProblemBytes a message that quotes part of one.
const maxAnnotationBytes, maxProblemBytes = 4 << 10, 512

// Pod is all that is kept of a pod. It is never changed once made.
type Pod struct {
	model.Pod
	UID string
	// IP comes from the kubelet, so the pod cannot forge it. It is not valid before the pod has one.
	IP          netip.Addr
	HostNetwork bool
	// Ended is set once no container will run again. Its IP may then be another pod's.
	Ended      bool
	Containers []Container
	// Access is what its annotations ask for, and Problem what is wrong with them.
	Access  model.Access
	Problem error

	// dcgm is zero unless it runs dcgm-exporter.
	dcgm dcgmExporter
}

// Describe returns where an engine in one of the containers runs.
func (p *Pod) Describe(container string) *model.Pod {
	pod := p.Pod
	pod.Container = container
	return &pod
}

// Reserves reports whether the spec of any of its containers shows that port must never be dialled.
func (p *Pod) Reserves(port int) bool {
	return slices.ContainsFunc(p.Containers, func(c Container) bool { return c.Reserves(port) })
}

// HasAddress is false for an IP that no pod has, such as a cloud's link-local metadata service.
func (p *Pod) HasAddress() bool { return p.IP.IsGlobalUnicast() || p.IP.IsLoopback() }

// strip keeps what finding engines needs. The rest is large, and may hold secrets.
func strip(from *apiPod) *Pod {
	stack := stackOf(from.Labels)
	pod := &Pod{
		Pod: model.Pod{
			Namespace: from.Namespace, Name: from.Name, Workload: workloadOf(from),
			Pool: within(from.Namespace, stack.pool), Group: within(from.Namespace, groupOf(from.Labels)), Labels: map[string]string{},
		},
		UID: from.UID, HostNetwork: from.Spec.HostNetwork,
		Ended: from.Status.Phase == "Succeeded" || from.Status.Phase == "Failed",
	}
	maps.Copy(pod.Labels, from.Labels)
	pod.IP, _ = netip.ParseAddr(from.Status.PodIP)
	pod.readAnnotations(from.Annotations)
	if pod.Role == "" && stack.role != "" {
		pod.Role, pod.RoleIsLabel = stack.role, true
	}
	pod.Containers = containersOf(from)
	pod.applyStack(from, stack)
	pod.dcgm = dcgmExporterOf(from, pod.Containers)
	return pod
}

func within(namespace, name string) string {
	if name == "" {
		return ""
	}
	return namespace + "/" + name
}

// workloadOf goes by names and labels alone, so that no other kind of object need be read.
func workloadOf(pod *apiPod) string {
	if name := pod.Labels[labelLeaderWorkerSet]; name != "" {
		return "LeaderWorkerSet/" + name
	}
	at := slices.IndexFunc(pod.OwnerReferences, func(o apiOwner) bool { return o.Controller })
	if at < 0 {
		return ""
	}
	owner := pod.OwnerReferences[at]
	if name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"]); hashed && owner.Kind == "ReplicaSet" {
		return model.CleanLabel("Deployment/" + name)
	}
	return model.CleanLabel(owner.Kind + "/" + owner.Name)
}

// readAnnotations takes the good ones, whatever is wrong with the rest.
func (p *Pod) readAnnotations(annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if !strings.HasPrefix(key, "kvscope.io/") {
			continue
		}
		if err := p.annotate(key, strings.TrimSpace(annotations[key])); err != nil {
			p.Problem = cmp.Or(p.Problem, errors.New(model.CleanText(fmt.Sprintf("%s: %v", key, err), maxProblemBytes)))
		}
	}
}

func (p *Pod) annotate(key, value string) (err error) {
	if len(value) > maxAnnotationBytes {
		return fmt.Errorf("it is too long: the limit is %d KiB", maxAnnotationBytes>>10)
	}
	switch key {
	case annotationRole:
		p.Role, err = model.ParseRole(value)
	case annotationThresholds:
		p.Thresholds, err = config.ParseThresholds([]byte(value))
	case annotationPool:
		if value == "" || value != model.CleanLabel(value) {
			return errors.New("expected short, printable text")
		}
		p.Pool = value
	case AnnotationPort:
		p.Access.Port = launch.ParsePort(value)
		if p.Access.Port == 0 {
			return fmt.Errorf("expected a port number, not %q", value)
		}
	case annotationScheme:
		value = strings.ToLower(value)
		if value != "http" && value != "https" {
			return fmt.Errorf("expected http or https, not %q", value)
		}
		p.Access.Scheme = value
	case annotationIgnore:
		p.Access.Ignore, err = strconv.ParseBool(value)
		if err != nil {
			return fmt.Errorf("expected true or false, not %q", value)
		}
	default:
		return errors.New("unknown annotation: use role, pool, port, scheme, thresholds or ignore")
	}
	return err
}
