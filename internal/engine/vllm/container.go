package vllm

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/engine/launch"
)

var errNotInSpec = errors.New("only its pod's spec is seen")

// ParseContainer reads the settings of the server that a container will run, or
// returns nil if it shows none. portSure is false if what is not known may set another port.
func ParseContainer(container launch.Container) (command *Command, portSure bool) {
	started := launch.Invocations(slices.Concat(container.Command, container.Args), container.Env, IsLauncher)
	if len(started) == 0 && len(container.Command) == 0 {
		// The arguments go to the image's entrypoint, which for vLLM's own is the server.
		official := strings.HasPrefix(path.Base(container.Image), "vllm-openai")
		if !official && !parseOptions(container.Args).has(flagKVConfig) {
			return nil, false
		}
		command, portSure = invocation{Argv: slices.Concat([]string{"vllm", "serve"}, container.Args), Env: container.Env}.parse()
		return command, portSure && (official || command.options.has(flagPort))
	}

	// A script may start the leader in one branch, and a headless node in another.
	var beside, several bool
	for _, found := range started {
		other, sure := invocation(found).parse()
		headless := other.options.has(flagHeadless)
		if !headless {
			another := beside && (!sure || other.options.text(flagPort) != command.options.text(flagPort))
			several, beside = several || another || found.Repeated && !sure, beside || found.Background
		}
		switch {
		case command == nil, command.options.has(flagHeadless) != headless && headless == container.Follower:
			command, portSure = other, sure
		case command.options.has(flagHeadless) == headless && !slices.Equal(command.Argv(), other.Argv()):
			portSure = portSure && sure && command.options.text(flagPort) == other.options.text(flagPort)
			command.keepCommon(other)
		}
	}
	if command != nil {
		command.several = several
	}
	return command, portSure
}

// keepCommon forgets the settings that depend on which of two commands runs.
func (c *Command) keepCommon(other *Command) {
	maps.DeleteFunc(c.options, func(flag string, values []string) bool {
		return !other.options.has(flag) || !slices.Equal(values, other.options[flag])
	})
	maps.DeleteFunc(c.env, func(name, value string) bool { return other.env[name] != value })
	c.options[flagConfig] = nil
}

type invocation launch.Invocation

func (i invocation) parse() (command *Command, portSure bool) {
	var argv, environ, unknownFlags []string
	// loose is set while an unknown word, which may hold any flags, has come after the last --port.
	var loose, anyLoose bool
	for at, word := range i.Argv {
		key, value, inline := strings.Cut(word, "=")
		if inline = inline && isFlag(key); !inline {
			key, value = i.Argv[max(0, at-1)], word
		}
		spec, known := lookupFlag(key)
		switch {
		case !strings.Contains(word, launch.Unknown):
			loose = loose && spec.name != flagPort
		case spec.name == flagKVConfig && strings.Contains(value, "Connector"):
			word = strings.ReplaceAll(word, launch.Unknown, "") // mostly an engine id, which is not kept
		case known && spec.takes != noValue:
			unknownFlags, word = append(unknownFlags, spec.name), "--"
		default:
			loose = loose || strings.HasPrefix(word, launch.Unknown)
			anyLoose, word = anyLoose || loose || strings.HasPrefix(word, "-"), "--"
		}
		argv = append(argv, word)
	}
	for name, value := range i.Env {
		if !strings.Contains(value, launch.Unknown) && name != envComplete {
			environ = append(environ, name+"="+value)
		}
	}
	// The image has variables of its own.
	environ = append(environ, envPod+"=", envComplete+"=false")

	c := Parse(argv, environ, func(string) ([]byte, error) { return nil, errNotInSpec })
	portSure = c.dialect.PortVariable != "" || !loose && !slices.Contains(unknownFlags, flagPort) && !slices.Contains(unknownFlags, flagUDS) &&
		(c.options.has(flagPort) || !c.options.has(flagConfig) && !slices.Contains(unknownFlags, flagConfig))
	placesRanks := func(flag string) bool {
		return slices.Contains([]string{flagDPRank, flagDPStartRank, flagDPLocal, flagNodeRank, flagNodes}, flag)
	}
	if slices.ContainsFunc(unknownFlags, placesRanks) {
		delete(c.options, flagDP) // better no ranks than wrong ones
	}
	if anyLoose || len(unknownFlags) > 0 || c.Problem != nil {
		c.options[flagConfig] = nil
	}
	if _, err := c.kvConfig(); err != nil {
		delete(c.options, flagKVConfig)
	} else {
		c.Problem = nil
	}
	return c.named(), portSure
}

// named returns the command without the parts of its JSON and paths that are not named settings.
func (c *Command) named() *Command {
	named := Parse(c.Argv(), c.Environ(), func(string) ([]byte, error) { return nil, errNotInSpec })
	if named.Problem = c.Problem; c.OnlyLoopback() {
		named.options[flagHost] = []string{"localhost"}
	}
	return named
}
