package logs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// locateNamed returns the place that log= names. Only at the first look is a link
// there taken to be the operator's; one that comes later may be the engine's.
func (o Options) locateNamed(engine process, firstLook bool) (place, error) {
	path := o.Path
	info, err := os.Lstat(path)
	if err != nil {
		return nil, explainMissing(err, "check log=, and that its folder is mounted")
	}
	// From outside, a link under /proc/PID/root would lead into the node's root instead.
	inOtherRoot := strings.HasPrefix(path, filepath.Clean(o.ProcPath)+"/") && strings.Contains(path, "/root/")
	if target, err := os.Readlink(path); err == nil && strings.Contains(target, "/") && firstLook && !inOtherRoot {
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, explainMissing(err, "mount what the link in log= points to")
		}
		if info, err = os.Lstat(path); err != nil {
			return nil, err
		}
	}
	if !info.IsDir() {
		return namedFile(path), nil
	}
	if starts, _ := startsIn(path); len(starts) == 0 {
		if path, err = containerIn(path, engine); err != nil {
			return nil, err
		}
	}
	return &containerFolder{path: path, start: -1}, nil
}

// locateOutputs returns where a process's stdout and stderr are kept. The error is about stdout.
func (o Options) locateOutputs(engine process) ([]place, error) {
	const stdout, stderr, teeFile = 1, 2, 3
	var places []place
	var problem error
	var inContainer bool
	for _, number := range []int{stdout, stderr} {
		target, err := engine.target(number)
		writer := descriptor{engine, number}
		if tee, found := findTee(engine.procPath, target); found {
			writer = descriptor{tee, teeFile}
		}
		if output, err := writer.open(); err == nil {
			output.file.Close()
			places = append(places, writer)
			continue
		}
		if inContainer {
			continue
		}
		// A container's log can be read even where its descriptors cannot.
		container, containerErr := o.locateContainer(engine)
		switch inContainer = container != nil; {
		case inContainer:
			places = append(places, container)
		case number == stderr:
		case containerErr != nil:
			problem = containerErr
		case errors.Is(err, fs.ErrPermission):
			problem = model.Failf(model.ReasonDenied, "its stdout cannot be seen: run kvscope as root or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, or pass log=FILE")
		default:
			problem = model.Failf(model.ReasonNoLog, "its stdout (%s) is no file that kvscope can read: redirect or tee it to one, or pass log=FILE", cmp.Or(target, "closed"))
		}
	}
	return places, problem
}

var (
	// Cgroups are named like kubepods-pod<uid>.slice/cri-containerd-<id>.scope, kubepods/pod<uid>/<id> or docker/<id>.
	podCgroup       = regexp.MustCompile(`pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})\b.*?\b([0-9a-f]{64})\b`)
	containerCgroup = regexp.MustCompile(`\b[0-9a-f]{64}\b`)
	// The kubelet mounts /dev/termination-log from a folder that has the container's name.
	terminationLog = regexp.MustCompile(`/pods/[0-9a-f-]+/containers/([a-z0-9-]+)/`)
)

// locateContainer returns the log of the process's container, or neither that nor an error if it is in none.
func (o Options) locateContainer(engine process) (place, error) {
	cgroups, _ := os.ReadFile(engine.path("cgroup"))
	podUID, id := "", string(containerCgroup.Find(cgroups))
	if found := podCgroup.FindSubmatch(cgroups); found != nil {
		podUID, id = strings.ReplaceAll(string(found[1]), "_", "-"), string(found[2])
	}
	if id == "" {
		return nil, nil
	}

	if link, _ := findEntry(o.ContainersPath, "-"+id+".log"); link != "" {
		// It leads to the node's /var/log/pods/POD/CONTAINER/N.log, which may be mounted elsewhere here.
		target, _ := os.Readlink(link)
		container := filepath.Dir(target)
		folder := filepath.Join(o.PodsPath, filepath.Base(filepath.Dir(container)), filepath.Base(container))
		if starts, _ := startsIn(folder); len(starts) > 0 {
			return &containerFolder{path: folder, kubelets: true, start: -1}, nil
		}
	}
	if podUID != "" {
		pod, err := findEntry(o.PodsPath, "_"+podUID)
		if err != nil {
			return nil, explainMissing(err, "mount the node's /var/log/pods and /var/log/containers, or pass log=")
		}
		folder, err := containerIn(pod, engine)
		if err != nil {
			return nil, err
		}
		return &containerFolder{path: folder, kubelets: true, start: -1}, nil
	}
	path := filepath.Join(o.DockerPath, id, id+"-json.log")
	if _, err := os.Stat(path); err != nil {
		return nil, explainMissing(err, "mount the node's /var/lib/docker/containers and use Docker's json-file log driver, or pass log=FILE")
	}
	return dockerFile(path), nil
}

// containerIn returns the folder of the engine's container in a pod's.
func containerIn(pod string, engine process) (string, error) {
	entries, err := readFolder(pod)
	if err != nil {
		return "", explainMissing(err, "mount the node's /var/log/pods")
	}
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	mounts, _ := os.ReadFile(engine.path("mountinfo"))
	if found := terminationLog.FindSubmatch(mounts); found != nil && slices.Contains(names, string(found[1])) {
		return filepath.Join(pod, string(found[1])), nil
	}
	switch len(names) {
	case 0:
		return "", model.Failf(model.ReasonNotFound, "%s has no N.log and no container's folder: give log= a file, or a folder of pod logs", pod)
	case 1:
		return filepath.Join(pod, names[0]), nil
	default:
		slices.Sort(names)
		return "", model.Failf(model.ReasonNotFound, "%s has the containers %s: mount the node's /var/log/containers, or give log= the engine's folder", pod, strings.Join(names, ", "))
	}
}

// findEntry returns the path of the entry in folder whose name has the suffix.
func findEntry(folder, suffix string) (string, error) {
	entries, err := readFolder(folder)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			return filepath.Join(folder, entry.Name()), nil
		}
	}
	return "", cmp.Or(err, fmt.Errorf("%s/*%s: %w", folder, suffix, fs.ErrNotExist))
}

// explainMissing turns an error into a Failure, with the advice given if the file is not there.
func explainMissing(err error, advice string) *model.Failure {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return model.Failf(model.ReasonDenied, "%v: run kvscope as root or with CAP_DAC_READ_SEARCH", err)
	case errors.Is(err, fs.ErrNotExist):
		return model.Failf(model.ReasonNotFound, "%v: %s", err, advice)
	case errors.Is(err, errNotAFile):
		return model.Failf(model.ReasonNoLog, "%v; kvscope reads no pipe, terminal or device, which would take the output from its reader", err)
	default:
		return model.AsFailure(err, model.ReasonUnreachable)
	}
}
