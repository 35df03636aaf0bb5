// Package engines lists the engines that kvscope knows, and finds the one that a name or a command belongs to.
package engines

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/engine/sglang"
	"github.com/kvscope/kvscope/internal/engine/vllm"
	"github.com/kvscope/kvscope/internal/model"
)

// All are the known engines. A server that shows no sign of any is taken for the first.
var All = []*engine.Adapter{
	vllm.Adapter,
	sglang.Adapter,
}

// ByName returns the adapter that a model.Settings or model.Metrics names, or else the first.
func ByName(name string) *engine.Adapter {
	for _, adapter := range All {
		if adapter.Name == name {
			return adapter
		}
	}
	return All[0]
}

// Of returns the adapter of a server. Its settings may be nil.
func Of(settings *model.Settings) *engine.Adapter {
	if settings == nil {
		return All[0]
	}
	return ByName(settings.Adapter)
}

// IsLauncher reports whether argv starts a server. A shell or another wrapper that only passes the command on does not.
func IsLauncher(argv []string) bool { return launchedBy(argv) != nil }

func launchedBy(argv []string) *engine.Adapter {
	for _, adapter := range All {
		if adapter.Syntax.IsLauncher(argv) {
			return adapter
		}
	}
	return nil
}

// Parse is Adapter.Parse for the engine that argv starts.
func Parse(argv, environ []string, readFile func(path string) ([]byte, error)) *engine.Command {
	return cmp.Or(launchedBy(argv), All[0]).Parse(argv, environ, readFile)
}

// ParseContainer is Adapter.ParseContainer for the engine that a container runs.
func ParseContainer(container launch.Container) (command *engine.Command, portSure bool) {
	for _, adapter := range All {
		if command, portSure := adapter.ParseContainer(container); command != nil {
			return command, portSure
		}
	}
	return nil, false
}

// SideChannels returns the side channels that a container's variables place, whatever it runs.
func SideChannels(env map[string]string) (ports []int) {
	for _, adapter := range All {
		if port := launch.ParsePort(strings.TrimSpace(env[adapter.SideChannel.Variable])); port != 0 {
			ports = append(ports, port)
		}
	}
	return ports
}

// IsDefaultSideChannel reports whether any engine has its side channel on port unless it is told otherwise.
func IsDefaultSideChannel(port int) bool {
	return slices.ContainsFunc(All, func(adapter *engine.Adapter) bool { return adapter.SideChannel.DefaultPort == port })
}

// Titled is Adapter.Titled for the engine that knows the title.
func Titled(title string) engine.Process {
	if title == "" {
		return engine.Process{} // as for most processes of a node
	}
	for _, adapter := range All {
		if process := adapter.Titled(title); process != (engine.Process{}) {
			return process
		}
	}
	return engine.Process{}
}
