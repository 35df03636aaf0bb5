// Package engines lists the engines that kvscope knows, and finds the one that a name or a command belongs to.
package engines

import (
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/engine/vllm"
)

// All are the known engines. A server that shows no sign of any is taken for the first.
var All = []*engine.Adapter{
	vllm.Adapter,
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

// IsLauncher reports whether argv starts a server. A shell or another wrapper that only passes the command on does not.
func IsLauncher(argv []string) bool { return All[0].IsLauncher(argv) }

// Parse reads a launcher's arguments and environment. readFile opens the server's config file.
func Parse(argv, environ []string, readFile func(path string) ([]byte, error)) *engine.Command {
	return All[0].Parse(argv, environ, readFile)
}

// ParseContainer reads the command that a container will run, or returns nil if it starts no server.
// portSure is false if something that the spec does not show may set another port.
func ParseContainer(container launch.Container) (command *engine.Command, portSure bool) {
	return All[0].ParseContainer(container)
}
