//go:build cgo

package dcgm

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/prometheus/procfs"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

const hostEngineName, hostEnginePort = "nv-hostengine", 5555

// findHostEngine returns the address of a socket that a host engine holds in kvscope's own network namespace.
// DCGM's port is a favourite of ZeroMQ servers too, such as LMCache's, and stray bytes can end those. So it is never just tried.
func findHostEngine(procPath string) (address string, failure *model.Failure) {
	const remedy = "if one runs, name it with --collector.dcgm.address"
	mount, err := procfs.NewFS(procPath)
	if err != nil {
		return "", model.AsFailure(err, model.ReasonUnreachable)
	}
	all, _ := mount.AllProcs() // what cannot be read is not known to be there
	ours, _ := os.Readlink(filepath.Join(procPath, "thread-self/ns/net"))
	failure = model.Failf(model.ReasonUnreachable, "no %s is seen to listen on port %d: %s", hostEngineName, hostEnginePort, remedy)
	for _, candidate := range all {
		if name, _ := candidate.Comm(); name != hostEngineName {
			continue
		}
		process, held := proc.Process{Mount: procPath, PID: candidate.PID}, map[uint64]proc.File{}
		if errors.Is(process.AddSockets(held), fs.ErrPermission) {
			failure = model.Failf(model.ReasonDenied, "the sockets of %s cannot be listed: name it with --collector.dcgm.address", hostEngineName)
		}
		if ours == "" || process.Namespace("net") != ours {
			continue
		}
		listeners, _ := process.Listeners()
		for _, listener := range listeners {
			if _, own := held[listener.Inode]; own && listener.Address.Port() == hostEnginePort {
				return proc.FromInside(listener.Address).String(), nil
			}
		}
	}
	return "", failure
}
