package logs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// locateNamed returns the place that log= names. The engine may be able to write there, so only
// a link that is there at the first poll is taken to be the operator's.
func (o Options) locateNamed(engine proc.Process, firstPoll bool) (place, error) {
	path := o.Path
	info, err := os.Lstat(path)
	if err != nil {
		return nil, explainMissing(err, "check log=, and that its folder is mounted")
	}
	// From outside, a link under /proc/PID/root would lead into the node's root instead.
	inOtherRoot := strings.HasPrefix(path, filepath.Clean(o.ProcPath)+"/") && strings.Contains(path, "/root/")
	if target, err := os.Readlink(path); err == nil && strings.Contains(target, "/") && firstPoll && !inOtherRoot {
		path, err = filepath.EvalSymlinks(path)
		if err == nil {
			info, err = os.Lstat(path)
		}
		if err != nil {
			return nil, explainMissing(err, "mount what the link in log= points to")
		}
	}
	if !info.IsDir() {
		return namedFile(path), nil
	}
	if starts, _ := startsIn(path); len(starts) == 0 {
		path, err = containerIn(path, engine)
		if err != nil {
			return nil, err
		}
	}
	return &containerFolder{path: path, start: -1}, nil
}

// locateOutputs returns where a process's stdout and stderr are kept. The error is about stdout.
func (o Options) locateOutputs(engine proc.Process) ([]place, error) {
	const stdout, stderr = 1, 2
	var places []place
	var problem error
	var container place
	for _, number := range []int{stdout, stderr} {
		writer := descriptorOf(engine, number)
		target, linkErr := os.Readlink(writer.Path())
		if tee, found := findTee(engine.Mount, target); found {
			writer = tee
		}
		output, err := writer.open()
		if err == nil {
			output.file.Close()
			places = append(places, writer)
			continue
		}
		if container != nil {
			continue
		}
		// A container's log can be read even where its descriptors cannot.
		container, err = o.locateContainer(engine)
		switch {
		case container != nil:
			places = append(places, container)
		case number == stderr:
		case err != nil:
			problem = err
		case errors.Is(linkErr, fs.ErrPermission):
			problem = model.Failf(model.ReasonDenied, "its stdout cannot be seen: run kvscope as root or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, or pass log=FILE")
		default:
			problem = model.Failf(model.ReasonNoLog, "its stdout (%s) is no file that kvscope can read: redirect or tee it to one, or pass log=FILE", cmp.Or(target, "closed"))
		}
	}
	return places, problem
}

// locateContainer returns the log of the process's container, or neither that nor an error if it is in none.
func (o Options) locateContainer(engine proc.Process) (place, error) {
	cgroups := engine.Cgroups()
	containers := cgroups.Pods()
	if id := cgroups.ContainerID(); containers == nil && id != "" {
		containers = []proc.Container{{ID: id}}
	}
	// Like discovery, take the outermost container that this node knows.
	var missing error
	for _, c := range containers {
		if folder := o.linkedFolder(c.ID); folder != "" {
			return &containerFolder{path: folder, kubelets: true, start: -1}, nil
		}
		if c.PodUID == "" {
			return o.locateDocker(c.ID)
		}
		pod, err := findEntry(o.PodsPath, "_"+c.PodUID)
		if err != nil {
			missing = explainMissing(err, "mount the node's /var/log/pods and /var/log/containers, or pass log=")
			continue
		}
		folder, err := containerIn(pod, engine)
		if err != nil {
			return nil, err
		}
		return &containerFolder{path: folder, kubelets: true, start: -1}, nil
	}
	return nil, missing
}

// linkedFolder returns a container's folder of logs, if the kubelet's link to it is there. The link
// leads to the node's /var/log/pods/POD/CONTAINER/N.log, which may be mounted elsewhere here.
func (o Options) linkedFolder(id string) string {
	link, err := findEntry(o.ContainersPath, "-"+id+".log")
	if err != nil {
		return ""
	}
	target, _ := os.Readlink(link)
	container := filepath.Dir(target)
	folder := filepath.Join(o.PodsPath, filepath.Base(filepath.Dir(container)), filepath.Base(container))
	if starts, _ := startsIn(folder); len(starts) == 0 {
		return ""
	}
	return folder
}

func (o Options) locateDocker(id string) (place, error) {
	path := filepath.Join(o.DockerPath, id, id+"-json.log")
	if _, err := os.Stat(path); err != nil {
		return nil, explainMissing(err, "mount the node's /var/lib/docker/containers and use Docker's json-file log driver, or pass log=FILE")
	}
	return dockerFile(path), nil
}

// containerIn returns the folder of the engine's container in a pod's.
func containerIn(pod string, engine proc.Process) (string, error) {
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
	if name := engine.ContainerName(); slices.Contains(names, name) {
		return filepath.Join(pod, name), nil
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
	case errors.Is(err, proc.ErrWrongType):
		return model.Failf(model.ReasonNoLog, "%v; kvscope reads no pipe, terminal or device, which would take the output from its reader", err)
	default:
		return model.AsFailure(err, model.ReasonUnreachable)
	}
}
