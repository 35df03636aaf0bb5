package launch

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// envPod is set in every pod. Its value is not kept.
	envPod = "KUBERNETES_SERVICE_HOST"
	// envComplete is kvscope's own. It publishes AllVariables where the named variables alone would mislead.
	envComplete = "KVSCOPE_ENVIRON_COMPLETE"

	// maxVariableBytes holds the list of devices of the largest nodes.
	maxVariableBytes = 2048
	redacted         = "redacted"
)

// Command is the named settings of one launcher.
type Command struct {
	Program *Program
	Options
	Env map[string]string
	// AllVariables is set if a variable that Env lacks is not set for the engine either.
	AllVariables bool
	// Several is set if its script starts more servers beside it.
	Several bool
	// Problem says why some settings could not be read.
	Problem error

	syntax *Syntax
}

// Parse reads a launcher's arguments and environment. Of any other program it
// takes the flags that it knows. readFile opens the server's --config.
func (s *Syntax) Parse(argv, environ []string, readFile func(path string) ([]byte, error)) *Command {
	program, args := s.program(argv)
	c := &Command{syntax: s, Program: cmp.Or(program, s.Programs[0]), Options: s.parseOptions(args), Env: map[string]string{}}
	c.Problem = c.readConfigFile(args, readFile)
	c.reduceJSON()

	ownServer := program != nil && !program.Wraps
	if ownServer && s.Positional != "" && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		c.set(s.Positional, Name, args[:1])
	}
	if program == nil && !c.Has(s.Telltale) {
		c.markPartial() // it may be configured anywhere
	}
	c.readVariables(slices.Concat(environ, s.fileVariables(environ, readFile)), ownServer)
	return c
}

func (c *Command) readConfigFile(args []string, readFile func(string) ([]byte, error)) error {
	file := c.Text(FlagConfig)
	if file == "" {
		return nil
	}
	// The server looks for the very word: https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/utils/argparse_utils.py#L298
	if !c.Program.Wraps && !slices.Contains(args, "--"+FlagConfig) {
		return fmt.Errorf("%s passes over --config=FILE in silence: write --config FILE, as two arguments", c.Program.Name)
	}
	fromFile, err := c.syntax.fileArguments(file, readFile)
	if err != nil {
		return err
	}
	c.Options = c.syntax.parseOptions(append(fromFile, args...))
	delete(c.Options, FlagConfig)
	return nil
}

// reduceJSON drops all but the named settings from the flags that take JSON.
func (c *Command) reduceJSON() {
	for _, flag := range c.syntax.flags {
		if flag.Takes != JSON || !c.Has(flag.Name) {
			continue
		}
		named, err := flag.Reduce(c.Text(flag.Name))
		if err != nil {
			named, c.Problem = invalid, err
		}
		c.Options[flag.Name] = []string{named}
	}
}

func (c *Command) readVariables(environ []string, ownServer bool) {
	// A process that changes its title overwrites its environment, which leaves only empty entries.
	c.AllVariables = ownServer && slices.ContainsFunc(environ, func(v string) bool { return strings.Contains(v, "=") })
	for _, variable := range environ {
		switch name, value, _ := strings.Cut(variable, "="); {
		case name == envPod:
			c.Env[name] = redacted
		case name == envComplete:
			c.AllVariables = value == "true"
		case slices.Contains(c.syntax.variables, name), name != "" && name == c.Program.PortVariable:
			c.Env[name] = model.CleanText(strings.TrimSpace(value), maxVariableBytes)
		}
	}
	if inferred := !c.Program.Wraps && len(c.Env) > 0; inferred != c.AllVariables {
		c.Env[envComplete] = strconv.FormatBool(c.AllVariables)
	}
}

// Partial reports whether a flag that was not given may be set all the same, as in a config file that could not be read.
func (c *Command) Partial() bool { return c.Has(FlagConfig) }

// markPartial poses as an unread config file, so that Argv publishes the doubt too.
func (c *Command) markPartial() { c.Options[FlagConfig] = nil }

// InPod reports whether the server runs in Kubernetes.
func (c *Command) InPod() bool { return c.Env[envPod] != "" }

// Port returns the port of the server's metrics.
func (c *Command) Port() (int, *model.Failure) {
	variable := c.Program.PortVariable
	if variable == "" {
		return c.Number(FlagPort, c.Program.DefaultPort), nil
	}
	port := ParsePort(c.Env[variable])
	if port == 0 {
		return 0, model.Failf(model.ReasonHidden, "this %s worker shows no metrics port: set %s", c.Program.Name, variable)
	}
	return port, nil
}

// Argv returns a command line that is fit to be published. Parse reads the same settings from it.
func (c *Command) Argv() []string {
	argv := slices.Clone(c.Program.Commands[0])
	if isModule := strings.Contains(argv[0], "."); isModule {
		argv = slices.Insert(argv, 0, "python3", "-m")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Options)) {
		switch flag, _ := c.syntax.lookup("--" + name); {
		case flag.Private:
		case name == FlagConfig, flag.Takes == Path:
			argv = append(argv, "--"+name, redacted)
		default:
			argv = append(append(argv, "--"+name), c.Options[name]...)
		}
	}
	return argv
}

// Environ returns the named variables.
func (c *Command) Environ() []string {
	var environ []string
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		environ = append(environ, name+"="+c.Env[name])
	}
	return environ
}

// ParsePort returns zero for anything but a port.
func ParsePort(text string) int {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int(n)
}

// IsLoopback reports whether a host names only its own machine.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}
