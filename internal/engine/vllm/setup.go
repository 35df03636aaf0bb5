package vllm

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// Names of the flags that only the checks of settings need.
const (
	flagOffloading  = "kv-offloading-size"
	flagEvents      = "kv-events-config"
	flagCuMem       = "enable-cumem-allocator"
	flagSleepMode   = "enable-sleep-mode"
	flagRevision    = "revision"
	flagDType       = "dtype"
	flagCacheDType  = "kv-cache-dtype"
	flagBlockSize   = "block-size"
	flagBackend     = "attention-backend"
	flagAttention   = "attention-config"
	flagSpeculation = "speculative-config"
	flagSpecMethod  = "spec-method"
	flagNoHybrid    = "disable-hybrid-kv-cache-manager"
	flagHybrid      = "no-" + flagNoHybrid
)

var setupFlags = []flagSpec{
	{name: flagOffloading, abbreviation: "kv-offloading-s", takes: nameValue},
	{name: flagEvents, abbreviation: "kv-e", takes: jsonValue},
	{name: flagCuMem},
	{name: flagSleepMode},
	{name: flagRevision, takes: nameValue},
	{name: flagDType, takes: nameValue},
	{name: flagCacheDType, takes: nameValue},
	{name: flagBlockSize, abbreviation: "block", takes: numberValue},
	{name: flagBackend, takes: nameValue},
	{name: flagAttention, short: "-ac", takes: jsonValue},
	{name: flagSpeculation, short: "-sc", abbreviation: "speculative", takes: jsonValue},
	{name: flagSpecMethod, takes: nameValue},
	{name: flagNoHybrid},
	{name: flagHybrid},
}

const (
	envSideHost   = "VLLM_NIXL_SIDE_CHANNEL_HOST"
	envSidePort   = "VLLM_NIXL_SIDE_CHANNEL_PORT"
	envBackend    = "VLLM_ATTENTION_BACKEND"
	envLayout     = "VLLM_KV_CACHE_LAYOUT"
	envTransports = "UCX_TLS"
	envDevices    = "UCX_NET_DEVICES"
	envNCCLCards  = "NCCL_IB_HCA"
	envNCCLSocket = "NCCL_SOCKET_IFNAME"
	envAllocator  = "PYTORCH_CUDA_ALLOC_CONF"
	envMNNVL      = "UCX_CUDA_IPC_ENABLE_MNNVL"
	envTelemetry  = "NIXL_TELEMETRY_ENABLE"
	envExporter   = "NIXL_TELEMETRY_EXPORTER"
	// envPod is set in every pod. Its value is not kept.
	envPod = "KUBERNETES_SERVICE_HOST"
	// envComplete is kvscope's own. It says whether a published environment
	// showed all that vLLM saw, where the named variables alone would mislead.
	envComplete = "KVSCOPE_ENVIRON_COMPLETE"
)

var setupVariables = []string{
	envSideHost, envSidePort, envBackend, envLayout, envTransports, envDevices, envNCCLCards, envNCCLSocket, envAllocator,
	envMNNVL, envTelemetry, envExporter,
}

// maxListBytes holds the devices of the largest nodes.
const maxListBytes = 2048

// readSetupVariables keeps the variables that the checks of settings need.
func (c *Command) readSetupVariables(environ []string, launcher bool) {
	// A process that changes its title leaves empty entries.
	complete := launcher && !c.dialect.Wraps && slices.ContainsFunc(environ, func(v string) bool { return strings.Contains(v, "=") })
	for _, variable := range environ {
		switch name, value, _ := strings.Cut(variable, "="); {
		case slices.Contains(setupVariables, name):
			c.env[name] = model.CleanText(strings.TrimSpace(value), maxListBytes)
		case name == envPod:
			c.env[envPod] = "redacted"
		case name == envComplete:
			complete = value == "true"
		}
	}
	c.allVariables = complete
	if inferred := !c.dialect.Wraps && len(c.env) > 0; inferred != complete {
		c.env[envComplete] = strconv.FormatBool(complete)
	}
}

// namedJSON is all that is kept of the flags whose values are JSON, besides --kv-transfer-config.
type namedJSON struct {
	Backend   string  `json:"backend,omitempty"`
	Method    string  `json:"method,omitempty"`
	Events    boolean `json:"enable_kv_cache_events,omitempty"`
	Publisher string  `json:"publisher,omitempty"`
	Endpoint  string  `json:"endpoint,omitempty"`
}

func (c *Command) namedJSON(flag string) namedJSON {
	var named namedJSON
	_ = json.Unmarshal([]byte(c.options.text(flag)), &named) // vLLM refuses to start with any other shape
	if port := boundPort(named.Endpoint); port != 0 {
		named.Endpoint = "tcp://*:" + strconv.Itoa(port)
	} else if named.Endpoint != "" {
		named.Endpoint = "redacted"
	}
	return named
}

// boundPort is zero for an endpoint to which vLLM connects instead.
func boundPort(endpoint string) int {
	if !strings.HasPrefix(endpoint, "tcp://") || !strings.Contains(endpoint, "*") && !strings.Contains(endpoint, "::") {
		return 0
	}
	return port(endpoint[strings.LastIndex(endpoint, ":")+1:])
}

func port(text string) int {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int(n)
}

func (c *Command) setup() model.Setup {
	config, _ := c.kvConfig()
	nixl := config.nixl()
	backends := nixl.Extra.Backends
	ownAllocator := c.options.has(flagCuMem) || c.options.has(flagSleepMode)
	setup := model.Setup{
		AllArguments: !c.options.has(flagConfig), AllVariables: c.allVariables, Kubernetes: c.env[envPod] != "",
		SideChannelHost: model.CleanLabel(c.env[envSideHost]), SideChannelPort: port(c.env[envSidePort]),
		Offloading:    c.options.has(flagOffloading),
		FailurePolicy: model.CleanLabel(config.Policy), BufferDevice: model.CleanLabel(nixl.BufferDevice),
		UCX: len(backends) == 0 || slices.Contains(backends, "UCX"), Libfabric: slices.Contains(backends, "LIBFABRIC"),
		UCXTransports: c.env[envTransports], UCXDevices: c.env[envDevices],
		ExpandableSegments: strings.Contains(c.env[envAllocator], "expandable_segments:True") &&
			!ownAllocator && !c.options.has(flagConfig),
		SkipsHashCheck: nixl.Extra.EnforceHash != nil && !bool(*nixl.Extra.EnforceHash), PermutesLayout: bool(nixl.Permute),
		Compat: c.compat(),
	}
	// UCX tries it by default, since 1.18.
	setup.MultiNodeNVLink = !c.isOneOf(envMNNVL, "n", "no", "off", "0") && ownAllocator
	setup.TelemetryOff = c.isOneOf(envTelemetry, "n", "no", "off", "0", "false", "disable")
	setup.TelemetryPort = c.isOneOf(envTelemetry, "y", "yes", "on", "1", "true", "enable") && c.isOneOf(envExporter, "prometheus")
	setup.MayChoosePort = c.dialect.Wraps
	if events := c.namedJSON(flagEvents); bool(events.Events) && events.Publisher != "null" {
		setup.EventsPort = boundPort(cmp.Or(events.Endpoint, "tcp://*:5557"))
	}
	for _, name := range []string{envNCCLSocket, envNCCLCards} {
		if c.env[name] != "" {
			setup.NCCLVariable = name
		}
	}
	return setup
}

func (c *Command) isOneOf(variable string, values ...string) bool {
	return slices.Contains(values, strings.ToLower(c.env[variable]))
}

var dtypeAliases = map[string]string{"half": "float16", "float": "float32"}

func (c *Command) compat() model.Compat {
	compat := model.Compat{
		Model: c.options.text(flagModel), Revision: c.options.text(flagRevision),
		DType: cmp.Or(dtypeAliases[c.options.text(flagDType)], c.options.text(flagDType)), CacheDType: c.options.text(flagCacheDType),
		AttentionBackend: model.CleanLabel(strings.ToUpper(cmp.Or(c.options.text(flagBackend), c.namedJSON(flagAttention).Backend, c.env[envBackend]))),
		Speculation:      model.CleanLabel(cmp.Or(c.options.text(flagSpecMethod), c.namedJSON(flagSpeculation).Method)),
		BlockSize:        c.options.number(flagBlockSize, 0), Layout: model.CleanLabel(c.env[envLayout]),
	}
	if c.options.has(flagSpeculation) {
		compat.Speculation = cmp.Or(compat.Speculation, model.Auto)
	}
	switch {
	case c.options.has(flagNoHybrid):
		compat.HybridCache = "off"
	case c.options.has(flagHybrid):
		compat.HybridCache = "on"
	}
	if !c.options.has(flagConfig) {
		compat.DType, compat.CacheDType = cmp.Or(compat.DType, model.Auto), cmp.Or(compat.CacheDType, model.Auto)
		compat.HybridCache, compat.Speculation = cmp.Or(compat.HybridCache, model.Auto), cmp.Or(compat.Speculation, model.NoSpeculation)
	}
	return compat
}

// nixl returns the config of the NIXL connector, which may be a MultiConnector's child.
func (k kvConfig) nixl() kvConfig {
	if kind := connectorKinds[k.Connector]; kind == model.ConnectorPull || kind == model.ConnectorPush {
		return k
	}
	for _, child := range k.Extra.Connectors {
		if found := child.nixl(); found.Connector != "" {
			return found
		}
	}
	return kvConfig{}
}

// backends keeps the names that matter to the checks, and nothing else of the list.
type backends []string

func (b *backends) UnmarshalJSON(text []byte) error {
	*b = backends{"other"}
	for _, name := range []string{"UCX", "LIBFABRIC"} {
		if strings.Contains(string(text), strconv.Quote(name)) {
			*b = append(slices.DeleteFunc(*b, func(kept string) bool { return kept == "other" }), name)
		}
	}
	return nil
}
