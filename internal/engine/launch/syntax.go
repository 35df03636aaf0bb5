// Package launch reads the command of a server that is written in Python: from a process's
// arguments, environment and config file, or from a container's spec and its shell script.
// It knows no engine, runs nothing, and keeps only what a Syntax names, since the rest may hold keys.
package launch

import (
	"path"
	"slices"
	"strings"
)

// Flags that mean the same to every engine. A Syntax adds those that its engine takes.
const (
	FlagConfig = "config"
	FlagHost   = "host"
	FlagPort   = "port"
)

// Syntax is how one engine's servers are started.
type Syntax struct {
	// Programs start a server. One that is not listed is read as if it were the first.
	Programs []*Program

	// Positional is the flag that a first argument without a dash stands for.
	Positional string
	// Telltale is a flag that shows the arguments of an unknown program or image to be the engine's.
	Telltale string
	// Headless is the flag that starts a node without a front end.
	Headless string
	// Image begins the name of the images whose entrypoint is the server.
	Image string

	flags     []Flag
	variables []string
	// fileSettings are variables that a file may set instead.
	fileSettings []fileSetting
}

// AddFlag adds a flag to those that are kept, and returns its name.
func (s *Syntax) AddFlag(flag Flag) string {
	s.flags = append(s.flags, flag)
	return flag.Name
}

// AddVariable adds an environment variable to those that are kept, and returns its name.
func (s *Syntax) AddVariable(name string) string {
	s.variables = append(s.variables, name)
	return name
}

// AddFileSetting is AddVariable for a library that takes a setting from the key of a YAML file instead, if
// fileVariable names one. The setting is kept as the variable either way, so a recording needs no file.
func (s *Syntax) AddFileSetting(fileVariable, key, variable string) string {
	s.fileSettings = append(s.fileSettings, fileSetting{fileVariable, key, variable})
	return s.AddVariable(variable)
}

type fileSetting struct{ fileVariable, key, variable string }

// Program is the engine's own server, or another that embeds the engine.
type Program struct {
	Name string
	// Commands start it: a script or a Python module, and any subcommand. Command.Argv gives the first.
	Commands [][]string
	// Its metrics are at the port in PortVariable if it has one, else at --port, else at DefaultPort.
	PortVariable string
	DefaultPort  int
	// Wraps is set if its own code configures the engine. A setting that its arguments and
	// variables lack may then be set all the same, and it has none of the engine's HTTP API.
	Wraps bool
}

// Flag is one option of a command line.
type Flag struct {
	// Name has no dashes before it, and Short has one.
	Name, Short string
	// Abbreviation is the shortest prefix that argparse would take for it.
	Abbreviation string
	Takes        ValueKind
	// Private is set for a flag that matters only to reaching the server, and is never published.
	Private bool
	// Reduce returns the named settings of a JSON value, as JSON. Every such flag needs it.
	Reduce func(json string) (string, error)

	// The rest say what follows if a container's spec does not show all of the value.

	// Marker, if the value holds it, has the value read without its unknown parts.
	Marker string
	// MovesPort is set if the flag may take the server off its port.
	MovesPort bool
	// Voids names a flag that would mislead without this one.
	Voids string
}

// IsLauncher reports whether argv starts a server. A shell or another wrapper that only passes the command on does not.
func (s *Syntax) IsLauncher(argv []string) bool {
	program, _ := s.program(argv)
	return program != nil
}

// program returns the program that argv starts, or nil, and the arguments after its subcommand.
func (s *Syntax) program(argv []string) (*Program, []string) {
	if len(argv) == 0 {
		return nil, nil
	}
	file, args := argv[0], argv[1:]
	if strings.HasPrefix(path.Base(file), "python") {
		file, args = pythonProgram(args)
	}
	module := strings.ReplaceAll(strings.TrimSuffix(file, ".py"), "/", ".")
	for _, program := range s.Programs {
		for _, command := range program.Commands {
			name, subcommand := command[0], command[1:]
			named := module == name || strings.HasSuffix(module, "."+name)
			if named && slices.Equal(args[:min(len(args), len(subcommand))], subcommand) {
				return program, args[len(subcommand):]
			}
		}
	}
	return nil, argv[1:]
}

// pythonProgram returns the script or module that an interpreter runs.
func pythonProgram(args []string) (program string, rest []string) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-c":
			return "", nil
		case arg == "-X", arg == "-W":
			i++
		case strings.HasPrefix(arg, "-m") && arg != "-m":
			return arg[2:], args[i+1:]
		case !strings.HasPrefix(arg, "-"):
			return arg, args[i+1:]
		}
	}
	return "", nil
}

// lookup returns the flag that an argument names, in any of its spellings.
func (s *Syntax) lookup(arg string) (Flag, bool) {
	name, long := strings.CutPrefix(arg, "--")
	name = strings.ReplaceAll(name, "_", "-")
	for _, flag := range s.flags {
		abbreviated := flag.Abbreviation != "" && strings.HasPrefix(name, flag.Abbreviation) && strings.HasPrefix(flag.Name, name)
		if long && (name == flag.Name || abbreviated) || flag.Short != "" && arg == flag.Short {
			return flag, true
		}
	}
	return Flag{}, false
}
