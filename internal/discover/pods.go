package discover

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// This file ties processes to pods, and names their servers.

// Cluster is what a scan knows of Kubernetes.
type Cluster struct {
	kube.View
	// Namespaces, unless empty, are the only ones whose processes are read.
	Namespaces []string
	// VarLog is the node's /var/log, whose folders name the pods while the API server is away.
	VarLog string
}

// knownPod is what is remembered of a pod with an engine. An engine's name is a label of its
// series, so it must not change when the API server goes away or comes back.
type knownPod struct {
	*kube.Pod
	// name is that of its first server, and names are those of all, by draft.key.
	name  string
	names map[string]string
	// containers are their names by id, and withProcess the ids of those in which a server has been seen.
	containers  map[string]string
	withProcess map[string]bool
	lastScan    int
}

// placement is a container of a pod. The zero value is none.
type placement struct {
	pod         *knownPod
	containerID string
}

// keptScans is how long a pod that shows no engine is remembered: longer than the kubelet waits between restarts.
const keptScans = 200

func (s *Scanner) refreshPods() {
	maps.DeleteFunc(s.pods, func(_ string, p *knownPod) bool { return s.scans-p.lastScan > keptScans })
	s.logged = nil
}

func (s *Scanner) listedPod(ref proc.Container) *kube.Pod {
	// The API server has a static pod under another uid.
	at := slices.IndexFunc(s.cluster.Pods, func(pod *kube.Pod) bool {
		return pod.UID == ref.PodUID || slices.ContainsFunc(pod.Containers, func(c kube.Container) bool { return c.ID == ref.ID })
	})
	if at < 0 {
		return nil
	}
	return s.cluster.Pods[at]
}

// trustedPod returns the outermost of the pods that the API server or the kubelet names, or nil.
func (s *Scanner) trustedPod(pods []proc.Container) (*kube.Pod, proc.Container) {
	for _, ref := range pods {
		if pod := s.listedPod(ref); pod != nil {
			return pod, ref
		}
		if known := s.pods[ref.PodUID]; known != nil {
			return known.Pod, ref
		}
		if pod := s.loggedPod(ref.PodUID); pod != nil {
			return pod, ref
		}
	}
	return nil, proc.Container{}
}

// loggedPod goes by the kubelet's folders, /var/log/pods/NAMESPACE_POD_UID.
func (s *Scanner) loggedPod(uid string) *kube.Pod {
	if s.logged == nil {
		s.logged = map[string]*kube.Pod{}
		for _, parts := range s.logNames("pods") {
			s.logged[parts[2]] = &kube.Pod{Pod: model.Pod{Namespace: parts[0], Name: parts[1]}, UID: parts[2]}
		}
	}
	return s.logged[uid]
}

// logNames returns the three parts of each name in a folder of /var/log.
func (s *Scanner) logNames(folder string) (names [][]string) {
	if s.cluster.VarLog == "" {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(s.cluster.VarLog, folder)) // it need not be mounted
	for _, entry := range entries {
		if parts := strings.Split(model.CleanText(entry.Name(), maxFileName), "_"); len(parts) == 3 {
			names = append(names, parts)
		}
	}
	return names
}

// maxFileName is Linux's NAME_MAX.
const maxFileName = 255

// admits reports whether a process may be read. A pod can forge its own files, so selfNamedPod never counts here.
func (s *Scanner) admits(pid int) bool {
	if s.OnlyOwnUser && !s.isOwn(pid) {
		return false
	}
	if s.cluster == nil || len(s.cluster.Namespaces) == 0 {
		return true
	}
	pod, _ := s.trustedPod(s.process(pid).Cgroups().Pods())
	return pod != nil && slices.Contains(s.cluster.Namespaces, pod.Namespace)
}

// place returns the container that a process runs in.
func (s *Scanner) place(pid int, pods []proc.Container) placement {
	if s.cluster == nil || len(pods) == 0 {
		return placement{}
	}
	pod, ref := s.trustedPod(pods)
	if pod == nil {
		if len(s.cluster.Namespaces) > 0 {
			return placement{} // only --engine pid= gets this far
		}
		ref = pods[len(pods)-1]
		pod = s.selfNamedPod(pid, ref.PodUID)
	}
	known := s.remember(ref.PodUID, pod)
	if _, named := known.containers[ref.ID]; !named {
		known.containers[ref.ID] = s.containerName(pid, ref.ID)
	}
	return placement{known, ref.ID}
}

func (s *Scanner) remember(uid string, pod *kube.Pod) *knownPod {
	known := s.pods[uid]
	for _, other := range s.pods {
		if known == nil && other.UID == pod.UID {
			known = other // a static pod, whose cgroup has another uid than the API server's
		}
	}
	if known == nil {
		known = &knownPod{name: pod.Namespace + "/" + pod.Name, names: map[string]string{}, containers: map[string]string{}, withProcess: map[string]bool{}}
		if pod.Name == "" {
			known.name = fmt.Sprintf("%s:pod-%.8s", s.node, uid)
		}
	}
	s.pods[uid], known.Pod, known.lastScan = known, pod, s.scans
	for _, c := range pod.Containers {
		if c.ID != "" {
			known.containers[c.ID] = c.Name
		}
	}
	return known
}

var objectName = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$`)

// selfNamedPod is the last resort: the files that the kubelet gives a pod, which it may have replaced.
func (s *Scanner) selfNamedPod(pid int, uid string) *kube.Pod {
	read := func(path string) string {
		content, _ := s.process(pid).ReadInside(path)
		return objectName.FindString(strings.TrimSpace(string(content)))
	}
	namespace, name := read("/var/run/secrets/kubernetes.io/serviceaccount/namespace"), read("/etc/hostname")
	taken := func(pod *kube.Pod) bool { return pod.Namespace == namespace && pod.Name == name }
	// With the host's network, the host name is the node's.
	host, _, _ := strings.Cut(s.node, ".")
	if namespace == "" || name == "" || name == s.node || name == host || slices.ContainsFunc(s.cluster.Pods, taken) {
		namespace, name = "", ""
	}
	return &kube.Pod{Pod: model.Pod{Namespace: namespace, Name: name}, UID: uid}
}

// containerName goes by /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log, or else by the mounts.
func (s *Scanner) containerName(pid int, id string) string {
	for _, parts := range s.logNames("containers") {
		if name, found := strings.CutSuffix(parts[2], "-"+id+".log"); found {
			return name
		}
	}
	return s.process(pid).ContainerName()
}

// draft is a server before it is known whether and where it is read.
type draft struct {
	Server
	pod       *knownPod
	container string
	// key tells it from the pod's other servers, in this run and the next: its port, if it has one.
	key string
	// locate finds its endpoint. It is nil where there is none to find.
	locate func(*Server, model.Access)
}

func (d *draft) placeIn(at placement) {
	d.pod = at.pod
	if at.pod != nil {
		d.container = at.pod.containers[at.containerID]
	}
}

// nameInPods calls a pod's first server namespace/pod, and adds its key for each of the rest. A server keeps
// the name that it had. An engine without a launcher, as under Ray, is one of many, and always gets its key.
func nameInPods(drafts []draft) {
	byPod := map[*knownPod][]*draft{}
	for i := range drafts {
		if d := &drafts[i]; d.pod != nil {
			byPod[d.pod] = append(byPod[d.pod], d)
		}
	}
	for pod, servers := range byPod {
		// Shorter first puts ports in order.
		slices.SortStableFunc(servers, func(a, b *draft) int {
			return cmp.Or(cmp.Compare(len(a.key), len(b.key)), cmp.Compare(a.key, b.key))
		})
		names := map[string]string{}
		for _, d := range servers {
			if name, named := pod.names[d.key]; named {
				names[d.key] = name
			}
		}
		for _, d := range servers {
			switch {
			case names[d.key] != "":
			case d.Command == nil && d.PID != 0, slices.Contains(slices.Collect(maps.Values(names)), pod.name):
				names[d.key] = pod.name + d.key
			default:
				names[d.key] = pod.name
			}
			d.Name, d.Pod, d.PodProblem = names[d.key], pod.Describe(d.container), pod.Problem
		}
		pod.names = names
	}
}
