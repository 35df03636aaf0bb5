package discover

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// cgroup is what a process's control groups say of it. Unlike its arguments and files, it does not choose them.
type cgroup struct {
	// pods are outermost first: a node may itself be a pod.
	pods []podRef
	job  string
}

type podRef struct{ uid, containerID string }

var (
	// The cgroupfs driver makes pod<uid>/<id> or pod<uid>/crio-<id>, and the systemd driver
	// kubepods-pod<uid>.slice/cri-containerd-<id>.scope, with _ for -. A static pod's uid has neither.
	podCgroup = regexp.MustCompile(`[/-]pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})(?:\.slice)?[/:](?:[a-z-]+[-:])?([0-9a-f]{64})\b`)
	jobCgroup = regexp.MustCompile(`slurm[^/\n]*/(?:uid_\d+/)?job_(\d{1,10})\b`)
)

func parseCgroup(text string) cgroup {
	var c cgroup
	for line := range strings.Lines(text) {
		if c.pods != nil {
			break
		}
		for _, found := range podCgroup.FindAllStringSubmatch(line, -1) {
			c.pods = append(c.pods, podRef{strings.ReplaceAll(found[1], "_", "-"), found[2]})
		}
	}
	if found := jobCgroup.FindStringSubmatch(text); found != nil {
		c.job = found[1]
	}
	return c
}

func (s *Scanner) cgroupOf(pid int) cgroup {
	text, _ := os.ReadFile(filepath.Join(s.folder(pid), "cgroup")) // without it, the process is in no pod or job
	return parseCgroup(string(text))
}
