// Package vllm is the adapter for vLLM, whether it runs by itself or under Dynamo or Ray Serve.
package vllm

import (
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/launch"
)

// Name is the adapter's name.
const Name = "vllm"

// Adapter is all that kvscope knows of vLLM.
var Adapter = &engine.Adapter{
	Name: Name,

	IsLauncher: IsLauncher,
	Parse: func(argv, environ []string, readFile func(string) ([]byte, error)) *engine.Command {
		return Parse(argv, environ, readFile).describe()
	},
	ParseContainer: func(container launch.Container) (*engine.Command, bool) {
		command, portSure := ParseContainer(container)
		if command == nil {
			return nil, false
		}
		return command.describe(), portSure
	},
}
