package network

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// maxOpen bounds the names that a process can have looked up.
const maxOpen = 256

// OpenDevices returns the devices that a process has open, sorted. It reads a
// link for each of the process's descriptors, and asks nothing of a driver.
func OpenDevices(procPath, sysPath string, pid int) []string {
	folder := filepath.Join(procPath, strconv.Itoa(pid))
	open := map[string]bool{}
	_ = proc.EachFile(folder, func(_ int, target string) error { // what cannot be listed is not known to be open
		// The path has a prefix if the process's root is a folder of kvscope's.
		_, digits, found := strings.Cut(strings.TrimSuffix(target, " (deleted)"), "/dev/infiniband/uverbs")
		if found && len(open) < maxOpen && strings.Trim(digits, "0123456789") == "" {
			open["uverbs"+digits] = true
		}
		return nil
	})
	if len(open) == 0 {
		return nil
	}

	trees := []proc.Sysfs{proc.NodeSysfs(sysPath)}
	if pod, err := proc.SysfsInside(folder); err == nil {
		defer pod.Close()
		trees = append(trees, pod)
	}
	var devices []string
	for verbs := range open {
		for _, tree := range trees {
			if device := tree.DeviceOf(verbs); device != "" {
				devices = append(devices, model.CleanLabel(device))
				break
			}
		}
	}
	slices.Sort(devices)
	return slices.Compact(devices)
}
