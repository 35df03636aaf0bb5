package vllm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/model"
)

// defaultEvents is where KV events are published: https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/config/kv_events.py#L23
const defaultEvents = "tcp://*:5557"

// setup returns what the checks of settings need.
func (c command) setup() model.Setup {
	config, _ := c.kvConfig()
	nixl := config.nixl()
	backends := nixl.Extra.Backends
	ownAllocator := c.Has(flagCuMem) || c.Has(flagSleepMode)
	setup := model.Setup{
		AllArguments: !c.Partial(), AllVariables: c.AllVariables, Kubernetes: c.InPod(),
		SideChannelHost: model.CleanLabel(c.Env[envSideHost]), SideChannelPort: launch.ParsePort(c.Env[envSidePort]),
		Offloading:    c.Has(flagOffloading),
		FailurePolicy: model.CleanLabel(config.Policy), BufferDevice: model.CleanLabel(nixl.BufferDevice),
		UCX: len(backends) == 0 || slices.Contains(backends, "UCX"), Libfabric: slices.Contains(backends, "LIBFABRIC"),
		UCXTransports: c.Env[envTransports], UCXDevices: c.Env[envDevices],
		ExpandableSegments: strings.Contains(c.Env[envAllocator], "expandable_segments:True") &&
			!ownAllocator && !c.Partial(),
		SkipsHashCheck: nixl.Extra.EnforceHash != nil && !bool(*nixl.Extra.EnforceHash), PermutesLayout: bool(nixl.Permute),
		Compat: c.compat(),
	}
	// UCX has tried NVLink between nodes by default since 1.18, so only turning it off counts.
	setup.MultiNodeNVLink = !c.isOneOf(envMNNVL, "n", "no", "off", "0") && ownAllocator
	setup.TelemetryOff = c.isOneOf(envTelemetry, "n", "no", "off", "0", "false", "disable")
	setup.TelemetryPort = c.isOneOf(envTelemetry, "y", "yes", "on", "1", "true", "enable") && c.isOneOf(envExporter, "prometheus")
	setup.MayChoosePort = c.Program.Wraps
	if events := decodeNamed(c.Text(flagEvents)); bool(events.Events) && events.Publisher != "null" {
		setup.EventsPort = boundPort(cmp.Or(events.Endpoint, defaultEvents))
	}
	for _, name := range []string{envNCCLSocket, envNCCLCards} {
		if c.Env[name] != "" {
			setup.NCCLVariable = name
		}
	}
	return setup
}

func (c command) isOneOf(variable string, values ...string) bool {
	return slices.Contains(values, strings.ToLower(c.Env[variable]))
}

var dtypeAliases = map[string]string{"half": "float16", "float": "float32"}

// compat returns the settings that prefill and decode must share:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/metadata.py#L126
func (c command) compat() model.Compat {
	compat := model.Compat{
		Model: c.Text(flagModel), Revision: c.Text(flagRevision),
		DType: cmp.Or(dtypeAliases[c.Text(flagDType)], c.Text(flagDType)), CacheDType: c.Text(flagCacheDType),
		AttentionBackend: model.CleanLabel(strings.ToUpper(cmp.Or(c.Text(flagBackend), decodeNamed(c.Text(flagAttention)).Backend, c.Env[envBackend]))),
		Speculation:      model.CleanLabel(cmp.Or(c.Text(flagSpecMethod), decodeNamed(c.Text(flagSpeculation)).Method)),
		BlockSize:        c.Number(flagBlockSize, 0), Layout: model.CleanLabel(c.Env[envLayout]),
	}
	if c.Has(flagSpeculation) {
		compat.Speculation = cmp.Or(compat.Speculation, model.Auto)
	}
	switch {
	case c.Has(flagNoHybrid):
		compat.HybridCache = "off"
	case c.Has(flagHybrid):
		compat.HybridCache = "on"
	}
	if !c.Partial() {
		compat.DType, compat.CacheDType = cmp.Or(compat.DType, model.Auto), cmp.Or(compat.CacheDType, model.Auto)
		compat.HybridCache, compat.Speculation = cmp.Or(compat.HybridCache, model.Auto), cmp.Or(compat.Speculation, model.NoSpeculation)
	}
	return compat
}

// nixl returns the config of the NIXL connector, which may be a MultiConnector's child.
func (k kvConfig) nixl() kvConfig {
	if kind := connectors[k.Connector].kind; kind == model.ConnectorPull || kind == model.ConnectorPush {
		return k
	}
	for _, child := range k.Extra.Connectors {
		if found := child.nixl(); found.Connector != "" {
			return found
		}
	}
	return kvConfig{}
}
