package network

import (
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// maxOpen bounds the names that a process can have looked up.
const maxOpen = 256

// OpenDevices returns the devices that a process has open, sorted. It reads a
// link for each of the process's descriptors, and asks nothing of a driver.
func OpenDevices(procPath, sysPath string, pid int) []string {
	process := proc.Process{Mount: procPath, PID: pid}
	open := map[string]bool{}
	_ = process.EachFile(proc.UsualFiles, func(f proc.File) error { // what cannot be listed is not known to be open
		// The path has a prefix if the process's root is a folder of kvscope's.
		_, digits, found := strings.Cut(proc.TrimDeleted(f.Target), "/dev/infiniband/uverbs")
		if found && len(open) < maxOpen && strings.Trim(digits, "0123456789") == "" {
			open["uverbs"+digits] = true
		}
		return nil
	})
	if len(open) == 0 {
		return nil
	}

	trees := []proc.Sysfs{proc.NodeSysfs(sysPath)}
	if pod, err := process.Sysfs(); err == nil {
		defer pod.Close()
		trees = append(trees, pod)
	}
	var devices []string
	for verbs := range open {
		for _, tree := range trees {
			if device := deviceOf(tree, verbs); device != "" {
				devices = append(devices, model.CleanLabel(device))
				break
			}
		}
	}
	slices.Sort(devices)
	return slices.Compact(devices)
}
