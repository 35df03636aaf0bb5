package vllm

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
)

// maxParallel is above any real degree of parallelism.
const maxParallel = 1024

// Names of the environment variables that are kept.
const (
	envAbortTimeout = "VLLM_NIXL_ABORT_REQUEST_TIMEOUT"
	envTitlePrefix  = "VLLM_PROCESS_NAME_PREFIX"
)

// Command is the named settings of one launcher.
type Command struct {
	dialect *engine.Dialect
	options options
	env     map[string]string
	// allVariables is set if a variable that env lacks is not set for vLLM either.
	allVariables bool
	// several is set if its script starts more servers beside it.
	several bool
	// Problem says why some settings could not be read, if so.
	Problem error
}

// IsLauncher reports whether argv starts a vLLM server. Shells and other
// wrappers that only pass the command on do not.
func IsLauncher(argv []string) bool {
	_, _, ok := serverArguments(argv)
	return ok
}

// Parse reads a launcher's arguments and environment. For any other program it
// takes the vLLM flags that are there. readFile opens the server's --config.
func Parse(argv, environ []string, readFile func(path string) ([]byte, error)) *Command {
	args, spoken, launcher := serverArguments(argv)
	if !launcher && len(argv) > 0 {
		args = argv[1:]
	}
	c := &Command{dialect: spoken, options: parseOptions(args), env: map[string]string{}}
	if file := c.options.text(flagConfig); file != "" && !spoken.Wraps && !slices.Contains(args, "--"+flagConfig) {
		c.Problem = errors.New("vLLM passes over --config=FILE in silence: write --config FILE, as two arguments")
	} else if file != "" {
		var fromFile []string
		if fromFile, c.Problem = fileArguments(file, readFile); c.Problem == nil {
			c.options = parseOptions(append(fromFile, args...))
			delete(c.options, flagConfig)
		}
	}
	if launcher && !spoken.Wraps && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		c.options.set(flagModel, nameValue, args[:1])
	}
	if !launcher && !c.options.has(flagKVConfig) {
		c.options[flagConfig] = nil // it may be configured anywhere
	}
	if _, err := c.kvConfig(); err != nil {
		c.Problem = err
	}
	kept := []string{envAbortTimeout, envTitlePrefix, spoken.PortVariable}
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); name != "" && slices.Contains(kept, name) {
			c.env[name] = model.CleanLabel(strings.TrimSpace(value))
		}
	}
	c.readSetupVariables(environ, launcher)
	return c
}

// serverArguments returns what follows the program and its subcommand.
func serverArguments(argv []string) (args []string, spoken *engine.Dialect, ok bool) {
	if len(argv) == 0 {
		return nil, engine.VLLM, false
	}
	program, args := argv[0], argv[1:]
	if strings.HasPrefix(path.Base(program), "python") {
		program, args = pythonProgram(args)
	}
	module := strings.ReplaceAll(strings.TrimSuffix(program, ".py"), "/", ".")
	is := func(name string) bool { return module == name || strings.HasSuffix(module, "."+name) }
	for _, known := range engine.All {
		for _, command := range known.Commands {
			if subcommand := command[1:]; is(command[0]) && slices.Equal(args[:min(len(args), len(subcommand))], subcommand) {
				return args[len(subcommand):], known, true
			}
		}
	}
	return nil, engine.VLLM, false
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

// Settings returns what the detectors need to know of the server.
func (c *Command) Settings() *model.Settings {
	settings := &model.Settings{
		Adapter:          Name,
		Model:            cmp.Or(c.options.text(flagServedName), c.options.text(flagModel)),
		TensorParallel:   c.size(flagTP),
		PipelineParallel: c.size(flagPP),
		DataParallel:     c.size(flagDP),
		AbortTimeout:     duration(seconds(c.env[envAbortTimeout])),
		Setup:            c.setup(),
	}
	if leader := cmp.Or(c.options.text(flagDPAddress), c.options.text(flagMaster)); !isLoopback(leader) {
		settings.Leader = leader
	}
	settings.DataParallelRanks = c.dataParallelRanks()
	c.readConnectors(settings)
	return settings
}

// size reads a degree of parallelism; zero where it cannot be known.
func (c *Command) size(flag string) int {
	if n := c.options.number(flag, 0); n >= 1 && n <= maxParallel {
		return n
	}
	if c.options.has(flag) || c.options.has(flagConfig) {
		return 0
	}
	return 1
}

func (c *Command) dataParallelRanks() []int {
	size, node, nodes := c.size(flagDP), c.options.number(flagNodeRank, 0), max(1, c.options.number(flagNodes, 1))
	first, count := 0, size
	switch {
	case size <= 1:
		return nil
	case c.options.has(flagDPRank), c.options.has(flagDPExternal):
		first, count = c.options.number(flagDPRank, node*size/nodes), 1
	case c.options.has(flagDPStartRank), c.options.has(flagDPHybrid), c.options.has(flagDPMultiPort), c.options.has(flagHeadless):
		count = min(size, c.options.number(flagDPLocal, max(1, size/nodes)))
		if first = node * count; nodes > 1 {
			first = node * size / nodes // one rank may span several nodes
		}
		first = c.options.number(flagDPStartRank, first)
	}
	var ranks []int
	for i := range count {
		ranks = append(ranks, first+i)
	}
	return ranks
}

// Listener is a place where metrics are served.
type Listener = engine.Listener

// Listeners returns where the server serves metrics: one place, or one for
// each local data-parallel rank. Where there is none, it says why.
func (c *Command) Listeners() ([]Listener, *model.Failure) {
	switch {
	case c.options.has(flagHeadless):
		return nil, model.Failf(model.ReasonNoHTTP, "a --headless node serves no metrics: its leader reports for it")
	case c.options.has(flagGRPC):
		return nil, model.Failf(model.ReasonNoHTTP, "with --grpc there is no metrics page")
	case c.dialect.PortVariable != "":
		port, err := strconv.Atoi(c.env[c.dialect.PortVariable])
		if err != nil || port <= 0 {
			return nil, model.Failf(model.ReasonHidden, "this %s worker shows no metrics port: set %s", c.dialect.Name, c.dialect.PortVariable)
		}
		return []Listener{{Port: port}}, nil
	}

	first := Listener{
		Port:       c.options.number(flagPort, c.dialect.DefaultPort),
		UnixSocket: c.options.text(flagUDS),
		TLS:        c.options.has(flagCertFile),
	}
	listeners := []Listener{first}
	for i := 1; c.options.has(flagDPMultiPort) && i < c.localRanks(); i++ {
		listeners = append(listeners, Listener{Port: first.Port + i, TLS: first.TLS})
	}
	return listeners, nil
}

// localRanks is zero if the arguments do not tell how many data-parallel ranks run here.
func (c *Command) localRanks() int {
	return cmp.Or(len(c.dataParallelRanks()), min(c.options.number(flagDPLocal, 0), maxParallel))
}

// HidesListeners reports whether there are more places with metrics than Listeners can name.
func (c *Command) HidesListeners() bool {
	return c.several || c.options.has(flagDPMultiPort) && c.localRanks() == 0
}

// OnlyLoopback reports whether --host keeps the server from being reached at its machine's address.
func (c *Command) OnlyLoopback() bool { return isLoopback(c.options.text(flagHost)) }

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

// Reserves reports whether port may be one of the server's side channels or event publishers.
func (c *Command) Reserves(port int) bool {
	setup, dataParallel := c.setup(), max(1, c.size(flagDP))
	within := func(first, count int) bool { return first != 0 && port >= first && port < first+count }
	// Older vLLM has a side channel for each tensor-parallel rank.
	return within(setup.FirstSideChannelPort(), dataParallel*max(1, c.size(flagTP))) || within(setup.EventsPort, dataParallel)
}

// HasVersionPage is false for a server without vLLM's API.
func (c *Command) HasVersionPage() bool { return !c.dialect.Wraps }

// TitlePrefix is how the titles of the server's processes begin.
func (c *Command) TitlePrefix() string { return cmp.Or(c.env[envTitlePrefix], "VLLM") + "::" }

// Argv returns a command line of only the named settings, fit to be published.
// Parse reads the same settings from it.
func (c *Command) Argv() []string {
	argv := slices.Clone(c.dialect.Commands[0])
	if isModule := strings.Contains(argv[0], "."); isModule {
		argv = slices.Insert(argv, 0, "python3", "-m")
	}
	for _, flag := range slices.Sorted(maps.Keys(c.options)) {
		argv = append(argv, "--"+flag)
		switch flag {
		case flagHost:
			argv = argv[:len(argv)-1] // it matters only to reaching the server
		case flagKVConfig:
			argv = append(argv, c.namedKVConfig())
		case flagEvents, flagAttention, flagSpeculation:
			argv = append(argv, jsonText(c.namedJSON(flag)))
		case flagConfig, flagCertFile, flagUDS:
			argv = append(argv, "redacted")
		default:
			argv = append(argv, c.options[flag]...)
		}
	}
	return argv
}

// Environ returns the named variables.
func (c *Command) Environ() []string {
	var environ []string
	for _, name := range slices.Sorted(maps.Keys(c.env)) {
		environ = append(environ, name+"="+c.env[name])
	}
	return environ
}

func (c *Command) describe() *engine.Command {
	setup, dataParallel := c.setup(), max(1, c.size(flagDP))
	listeners, noListener := c.Listeners()
	return &engine.Command{
		Settings: c.Settings(), Problem: c.Problem, Listeners: listeners, NoListener: noListener,
		HidesListeners: c.HidesListeners(), OnlyLoopback: c.OnlyLoopback(), HasVersionPage: c.HasVersionPage(),
		Reserved: []engine.PortRange{
			{First: setup.FirstSideChannelPort(), Count: dataParallel * max(1, c.size(flagTP))},
			{First: setup.EventsPort, Count: dataParallel},
		},
		TitlePrefix: c.TitlePrefix(), Argv: c.Argv(), Environ: c.Environ(),
	}
}
