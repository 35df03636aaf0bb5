// Package engine says what kvscope must know of a program that serves models. Each such
// program has a package below this one that fills in an Adapter, and package engines lists them.
package engine

import "github.com/kvscope/kvscope/internal/engine/launch"

// Adapter is all that kvscope knows of one engine.
type Adapter struct {
	// Name is kept in model.Settings and model.Metrics, so that later stages can find the adapter again.
	Name string

	IsLauncher     func(argv []string) bool
	Parse          func(argv, environ []string, readFile func(path string) ([]byte, error)) *Command
	ParseContainer func(launch.Container) (command *Command, portSure bool)
}
