// Package engine says what kvscope must know of a program that serves models. Each such
// program has a package below this one that fills in an Adapter, and package engines lists them.
package engine

import (
	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/model"
)

// Adapter is all that kvscope knows of one engine.
type Adapter struct {
	// Name is kept in model.Settings and model.Metrics, so that later stages can find the adapter again.
	Name string

	// Syntax is how its servers are started. Describe says what a command
	// means to it, and may leave out the fields that Parse can fill in.
	Syntax   *launch.Syntax
	Describe func(*launch.Command) *Command
	// SideChannel stands in for Command.Reserved where a container's command is not seen.
	SideChannel SideChannel
	// Titled says what a process does, from its title. It returns the zero Process for one that is not this engine's.
	Titled func(title string) Process

	Series Series
	Memory Memory
	Log    *rule.Set
	// HidesSuccess is set if no call that it makes of NIXL shows that a transfer has ended well. Only return probes can trace it.
	HidesSuccess bool

	// NewMeter returns what settles one engine's readings for the detectors, and NewChecks the detector of what only this engine has.
	NewMeter  func() detector.Meter
	NewChecks func() detector.Detector
}

// SideChannel is the port on which an engine's peers reach it, and which must never be dialled.
type SideChannel struct {
	Variable    string
	DefaultPort int
}

// Process is what a title says of its process.
type Process struct {
	Kind ProcessKind
	// DataParallelRank and Role are empty unless the title gives them. A Role holds for all descendants.
	DataParallelRank string
	Role             model.Role
}

// ProcessKind is the job of one of a server's processes.
type ProcessKind int

// Kinds of process.
const (
	OtherProcess ProcessKind = iota
	// A FrontEnd serves HTTP. Beside the launcher, it is the only process whose sockets may be dialled.
	FrontEnd
	// A Core schedules one data-parallel rank, and holds its side channel. It may hold a connector too.
	Core
	// A Worker runs the model, and may hold a connector.
	Worker
)
