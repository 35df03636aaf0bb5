package proc

import (
	"os"
	"regexp"
	"strings"
)

// Cgroups is a process's cgroup file, with a line "ID:controllers:path" for each hierarchy:
// https://man7.org/linux/man-pages/man7/cgroups.7.html. Unlike its arguments and files,
// a process does not choose its cgroups, though it may make more inside its own.
type Cgroups string

// Cgroups is empty if the file cannot be read.
func (p Process) Cgroups() Cgroups {
	text, _ := ReadFile(p.Path("cgroup"), nil)
	return Cgroups(text)
}

// Container is a Kubernetes container, or without a PodUID another runtime's.
type Container struct{ PodUID, ID string }

var (
	// The cgroupfs driver makes pod<uid>/<id> or pod<uid>/crio-<id>, and the systemd driver
	// kubepods-pod<uid>.slice/cri-containerd-<id>.scope, with _ for -. A static pod's uid has neither.
	podCgroup = regexp.MustCompile(`[/-]pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})(?:\.slice)?[/:](?:[a-z-]+[-:])?([0-9a-f]{64})\b`)
	// Docker makes docker/<id> or docker-<id>.scope.
	containerCgroup = regexp.MustCompile(`\b[0-9a-f]{64}\b`)
	jobCgroup       = regexp.MustCompile(`slurm[^/\n]*/(?:uid_\d+/)?job_(\d{1,10})\b`)
	// The kubelet mounts /dev/termination-log from a folder that has the container's name.
	terminationLog = regexp.MustCompile(`/pods/[0-9a-f-]+/containers/([a-z0-9-]{1,63})/`)
)

// Pods returns the pods' containers that the process is in, outermost first. There are several where
// a node is itself a pod, or where a process has made some up. Its own is the first that the node knows.
func (c Cgroups) Pods() (pods []Container) {
	for line := range strings.Lines(string(c)) {
		for _, found := range podCgroup.FindAllStringSubmatch(line, -1) {
			pods = append(pods, Container{strings.ReplaceAll(found[1], "_", "-"), found[2]})
		}
		if pods != nil {
			break
		}
	}
	return pods
}

// ContainerID returns the id of the outermost container of any runtime, if there is one.
func (c Cgroups) ContainerID() string { return containerCgroup.FindString(string(c)) }

// SlurmJob returns the number of the process's job, if it is in one.
func (c Cgroups) SlurmJob() string { return firstGroup(jobCgroup, string(c)) }

// trafficClass returns the lines of the controllers of cgroup v1 that tag sockets.
func (c Cgroups) trafficClass() string {
	var found strings.Builder
	for line := range strings.Lines(string(c)) {
		_, rest, _ := strings.Cut(line, ":")
		controllers, _, _ := strings.Cut(rest, ":")
		if strings.Contains(controllers, "net_cls") || strings.Contains(controllers, "net_prio") {
			found.WriteString(line)
		}
	}
	return found.String()
}

// SharesTrafficClass reports whether the process is in the same net_cls and net_prio cgroups as kvscope.
func (p Process) SharesTrafficClass() bool {
	return p.Cgroups().trafficClass() == Cgroups(p.readOwn("cgroup")).trafficClass()
}

// ContainerName returns the name that the process's container has in its pod, if its mounts show that.
func (p Process) ContainerName() string {
	mounts, _ := os.ReadFile(p.Path("mountinfo"))
	return firstGroup(terminationLog, string(mounts))
}

func firstGroup(pattern *regexp.Regexp, text string) string {
	if found := pattern.FindStringSubmatch(text); found != nil {
		return strings.Clone(found[1])
	}
	return ""
}
