package engine

import (
	"slices"

	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/model"
)

// Command is what a launcher's arguments and environment say of its server. It is never changed once made.
type Command struct {
	Settings *model.Settings
	// Problem says why some settings could not be read.
	Problem error

	// Listeners are where it serves metrics: one place, or one for each local
	// data-parallel rank. If there is none, NoListener says why.
	Listeners  []Listener
	NoListener *model.Failure
	// NoMetrics is set if it listens, but was not told to serve metrics there.
	NoMetrics *model.Failure
	// HidesListeners is set if it has more of them than the arguments show.
	HidesListeners bool
	// OnlyLoopback is set if it cannot be reached at its machine's address.
	OnlyLoopback bool
	// Reserved are the ports that must never be dialled: one HTTP request can end a ZeroMQ listener.
	Reserved []PortRange
	// HasVersionPage is set if it answers GET /version.
	HasVersionPage bool
	// TitlePrefix is how the titles of its processes begin.
	TitlePrefix string

	// Argv and Environ hold only the named settings, so they may be published. They parse to the same Settings.
	Argv, Environ []string
}

// Parse reads a launcher's arguments and environment. readFile opens the server's config file.
func (a *Adapter) Parse(argv, environ []string, readFile func(path string) ([]byte, error)) *Command {
	return a.describe(a.Syntax.Parse(argv, environ, readFile))
}

// ParseContainer reads the command that a container will run, or returns nil if it starts no server
// of this engine. portSure is false if something that the spec does not show may set another port.
func (a *Adapter) ParseContainer(container launch.Container) (command *Command, portSure bool) {
	launched, portSure := a.Syntax.ParseContainer(container)
	if launched == nil {
		return nil, false
	}
	return a.describe(launched), portSure
}

func (a *Adapter) describe(launched *launch.Command) *Command {
	c := a.Describe(launched)
	c.Settings.Adapter = a.Name
	c.Problem, c.Argv, c.Environ = launched.Problem, launched.Argv(), launched.Environ()
	c.HidesListeners = c.HidesListeners || launched.Several
	c.OnlyLoopback = c.OnlyLoopback || launch.IsLoopback(launched.Text(launch.FlagHost))
	return c
}

// Listener is a place where a server serves metrics.
type Listener struct {
	Port       int
	UnixSocket string
	TLS        bool
}

// PortRange is Count ports, beginning at First. A First of zero means none.
type PortRange struct{ First, Count int }

// Contains reports whether port is in the range.
func (r PortRange) Contains(port int) bool {
	return r.First != 0 && port >= r.First && port < r.First+r.Count
}

// Reserves reports whether port must never be dialled.
func (c *Command) Reserves(port int) bool {
	return slices.ContainsFunc(c.Reserved, func(r PortRange) bool { return r.Contains(port) })
}
