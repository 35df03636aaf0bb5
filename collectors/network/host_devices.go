package network

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// maxEntries bounds a folder of devices, which the engine's container may fill.
const maxEntries = 4096

// activeCards leaves out RDMA in software, which is no faster than TCP.
func activeCards(node proc.Sysfs) []model.RDMACard {
	var cards []model.RDMACard
	names, _ := node.List(rdmaClass)
	for _, name := range names {
		folder := filepath.Join(rdmaClass, name, "ports")
		active := func(port string) bool {
			state, _ := node.Text(filepath.Join(folder, port, "state"))
			return strings.HasSuffix(state, " ACTIVE")
		}
		if ports, _ := node.List(folder); !isSoftware(node, name) && slices.ContainsFunc(ports, active) {
			cards = append(cards, model.RDMACard{Name: model.CleanLabel(name), EFA: isEFA(node, name)})
		}
	}
	return cards
}

// usableVerbs names the devices through which the process could reach an RDMA card.
func usableVerbs(root *os.Root, status *procfs.ProcStatus) (verbs []string, known bool) {
	names, known := entriesInside(root, "dev/infiniband")
	for _, name := range names {
		if !strings.HasPrefix(name, "uverbs") {
			continue
		}
		if info, err := root.Lstat("dev/infiniband/" + name); err == nil && mayOpen(status, info) {
			verbs = append(verbs, name)
		}
	}
	return verbs, known
}

// mayOpen gives the benefit of the doubt to a group that may read and write.
func mayOpen(status *procfs.ProcStatus, info fs.FileInfo) bool {
	const effective = 1
	mode := info.Mode().Perm()
	stat, ok := info.Sys().(*syscall.Stat_t)
	return status == nil || !ok || uint64(stat.Uid) == status.UIDs[effective] || capable(status, unix.CAP_DAC_OVERRIDE) || mode&0o060 == 0o060 || mode&0o006 == 0o006
}

// usableDevices returns all that UCX_NET_DEVICES could name, or nil if that is not known.
func usableDevices(p proc.Process, node proc.Sysfs, root *os.Root, verbs []string) []string {
	var devices []string
	interfaces, _ := os.ReadFile(p.Path("net/dev"))
	for line := range strings.Lines(string(interfaces)) {
		if name, _, found := strings.Cut(line, ":"); found {
			devices = append(devices, model.CleanLabel(strings.TrimSpace(name)))
		}
	}
	if len(devices) == 0 || len(devices) > maxEntries {
		return nil
	}
	if len(verbs) == 0 {
		return devices
	}

	// A card that was moved into the pod is gone from the node's sysfs.
	inside, _ := entriesInside(root, "sys/class/infiniband")
	cards, _ := node.List(rdmaClass)
	cards = append(cards, inside...)
	if len(cards) == 0 {
		return nil
	}
	all, _ := node.List(verbsClass)
	for _, name := range all {
		if withheld := deviceOf(node, name); !slices.Contains(verbs, name) {
			cards = slices.DeleteFunc(cards, func(card string) bool { return card == withheld })
		}
	}
	for _, card := range cards {
		devices = append(devices, model.CleanLabel(card))
	}
	slices.Sort(devices)
	return slices.Compact(devices)
}

// entriesInside lists a folder of the engine's. One that is absent is known to be empty.
func entriesInside(root *os.Root, name string) (names []string, known bool) {
	// Without O_DIRECTORY, a FIFO in its place would block.
	folder, err := root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, errors.Is(err, fs.ErrNotExist)
	}
	defer folder.Close()
	names, err = folder.Readdirnames(maxEntries)
	return names, (err == nil || errors.Is(err, io.EOF)) && len(names) < maxEntries
}
