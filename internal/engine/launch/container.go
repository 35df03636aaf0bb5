package launch

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
)

// Container is a container as its pod's spec gives it. Any of its texts may hold Unknown.
type Container struct {
	Image         string
	Command, Args []string
	Env           map[string]string
	// Follower is set for a pod that is not the first of its group.
	Follower bool
}

// ParseContainer reads the command of the server that a container will run, or returns nil
// if it shows none. portSure is false if something that is not known may set another port.
func (s *Syntax) ParseContainer(container Container) (command *Command, portSure bool) {
	started := invocations(slices.Concat(container.Command, container.Args), container.Env, s.IsLauncher)
	if len(started) == 0 && len(container.Command) == 0 {
		return s.parseEntrypoint(container)
	}

	// A script may start a leader in one branch and a headless node in another, or several servers side by side.
	var inBackground, several bool
	for _, found := range started {
		next, sure := s.parseInvocation(found)
		headless := next.Has(s.Headless)
		samePort := command != nil && sure && next.Text(FlagPort) == command.Text(FlagPort)
		if !headless {
			several = several || inBackground && !samePort || found.repeated && !sure
			inBackground = inBackground || found.background
		}
		switch {
		case command == nil, command.Has(s.Headless) != headless && headless == container.Follower:
			command, portSure = next, sure
		case command.Has(s.Headless) == headless && !slices.Equal(command.Argv(), next.Argv()):
			portSure = portSure && samePort
			command.keepCommon(next)
		}
	}
	if command != nil {
		command.Several = several
	}
	return command, portSure
}

// parseEntrypoint reads arguments that go to the image's entrypoint, which the spec does not show.
func (s *Syntax) parseEntrypoint(container Container) (command *Command, portSure bool) {
	official := s.Image != "" && strings.HasPrefix(path.Base(container.Image), s.Image)
	if !official && !s.parseOptions(container.Args).Has(s.Telltale) {
		return nil, false
	}
	command, portSure = s.parseInvocation(invocation{argv: slices.Concat(s.Programs[0].Commands[0], container.Args), env: container.Env})
	// Another image's entrypoint may add a --port of its own.
	return command, portSure && (official || command.Has(FlagPort))
}

// keepCommon forgets the settings that depend on which of two commands runs.
func (c *Command) keepCommon(other *Command) {
	maps.DeleteFunc(c.Options, func(flag string, values []string) bool {
		return !other.Has(flag) || !slices.Equal(values, other.Options[flag])
	})
	maps.DeleteFunc(c.Env, func(name, value string) bool { return other.Env[name] != value })
	c.markPartial()
}

var errNotInSpec = errors.New("only its pod's spec is seen")

func (s *Syntax) parseInvocation(found invocation) (c *Command, portSure bool) {
	// The image may set variables that the spec does not show.
	environ := []string{envPod + "=", envComplete + "=false"}
	for name, value := range found.env {
		if !strings.Contains(value, Unknown) && name != envComplete {
			environ = append(environ, name+"="+value)
		}
	}
	argv, missing := s.withoutUnknowns(found.argv)
	c = s.Parse(argv, environ, func(string) ([]byte, error) { return nil, errNotInSpec })

	portSure = !missing.afterPort
	configUnread := c.Partial()
	for _, flag := range missing.values {
		portSure = portSure && flag.Name != FlagPort && !flag.MovesPort
		configUnread = configUnread || flag.Name == FlagConfig
		delete(c.Options, flag.Voids)
	}
	portSure = c.Program.PortVariable != "" || portSure && (c.Has(FlagPort) || !configUnread)

	if missing.flags || len(missing.values) > 0 || c.Problem != nil {
		c.markPartial()
	}
	if errors.Is(c.Problem, errNotInSpec) {
		c.Problem = nil // nothing is wrong with the server
	}
	return c, portSure
}

// unknowns is what the unknown words of a command line may hide.
type unknowns struct {
	// values are the named flags whose values are unknown.
	values []Flag
	// flags is set if an unknown word may hold any flags, and afterPort if one that may hold a --port comes after the last.
	flags, afterPort bool
}

// withoutUnknowns puts "--", which no flag takes as its value, in the place of each word that has an unknown part.
func (s *Syntax) withoutUnknowns(words []string) (argv []string, missing unknowns) {
	for i, word := range words {
		key, value, inline := strings.Cut(word, "=")
		if !inline || !isFlag(key) {
			key, value = words[max(0, i-1)], word
		}
		switch flag, named := s.lookup(key); {
		case !strings.Contains(word, Unknown):
			missing.afterPort = missing.afterPort && flag.Name != FlagPort
		case flag.Marker != "" && strings.Contains(value, flag.Marker):
			word = strings.ReplaceAll(word, Unknown, "")
		case named && flag.Takes != NoValue:
			missing.values = append(missing.values, flag)
			word = "--"
		default:
			missing.afterPort = missing.afterPort || strings.HasPrefix(word, Unknown)
			missing.flags = missing.flags || missing.afterPort || strings.HasPrefix(word, "-")
			word = "--"
		}
		argv = append(argv, word)
	}
	return argv, missing
}
