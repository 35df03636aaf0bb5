package sglang

import (
	"cmp"
	"net"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/model"
)

// SGLang's defaults.
const (
	defaultHost          = "127.0.0.1"
	defaultBackend       = "mooncake"
	defaultBootstrapPort = 8998
	defaultTimeout       = 300 * time.Second
)

// maxParallel is above any real degree of parallelism.
const maxParallel = 1024

// transports name the library behind each --disaggregation-transfer-backend.
var transports = map[string]string{"mooncake": "Mooncake", "mooncake_tcp": "Mooncake", "nixl": "NIXL", "mori": "MORI", "ascend": "MemFabric"}

var errMetricsOff = model.Failf(model.ReasonMetricsOff, "it serves no metrics: start it with --enable-metrics")

// command gives a launcher's flags and variables the meaning that SGLang gives them.
type command struct{ *launch.Command }

func describe(launched *launch.Command) *engine.Command {
	c := command{launched}
	described := &engine.Command{Settings: c.settings(), TitlePrefix: titlePrefix}
	described.Listeners, described.NoListener = c.listeners()
	described.OnlyLoopback = !c.Program.Wraps && launch.IsLoopback(c.orDefault(launch.FlagHost, defaultHost))
	if described.Settings.Setup.MetricsOff {
		described.NoMetrics = errMetricsOff
	}
	return described
}

// showsAll reports whether a flag that was not given has its default.
func (c command) showsAll() bool { return !c.Partial() && !c.Has(flagDynamoConfig) }

// orDefault is empty where a flag's value cannot be known.
func (c command) orDefault(flag, value string) string {
	if c.Has(flag) || !c.showsAll() {
		return c.Text(flag)
	}
	return value
}

func (c command) settings() *model.Settings {
	settings := &model.Settings{
		Model:            cmp.Or(c.Text(flagServedName), c.Text(flagModelPath)),
		ConnectorsKnown:  c.Has(flagMode) || c.showsAll(),
		PipelineParallel: c.size(flagPP),
		DataParallel:     c.size(flagDP),
		Setup: model.Setup{
			AllArguments: c.showsAll(), AllVariables: c.AllVariables, Kubernetes: c.InPod(),
			MetricsOff: c.showsAll() && !c.Has(flagMetrics),
		},
	}
	// It names no DataParallelRanks: one front end counts the requests of all, so the server is judged as one engine.
	settings.TensorParallel = c.ranksOfOneCache()
	if host, _, err := net.SplitHostPort(c.Text(flagLeader)); err == nil && !launch.IsLoopback(host) {
		settings.Leader = host
	}
	if role := model.Role(c.Text(flagMode)); role == model.RolePrefill || role == model.RoleDecode {
		settings.Role = role
		c.readHandOver(settings)
	}
	return settings
}

func (c command) readHandOver(settings *model.Settings) {
	backend, setup := cmp.Or(c.orDefault(flagBackend, defaultBackend), "unknown"), &settings.Setup
	settings.Connectors = []model.Connector{{Name: backend, Kind: model.ConnectorWritten, Transport: transports[backend]}}
	setup.Compat = model.Compat{Mode: model.ConnectorWritten, BlockSize: c.Number(flagPageSize, 0), CacheDType: c.orDefault(flagCacheDType, model.Auto)}

	settings.WaitTimeout = c.timeout(envWaitingTimeout)
	if settings.Role == model.RolePrefill {
		settings.WaitTimeout = c.timeout(envBootstrapTimeout)
	}
	if settings.Role == model.RolePrefill && c.Number(flagNodeRank, 0) == 0 {
		// The bootstrap server binds --host too: https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/managers/disagg_service.py
		setup.SideChannelHost = c.orDefault(launch.FlagHost, defaultHost)
		setup.SideChannelPort = c.Number(flagBootstrapPort, defaultBootstrapPort)
		// Dynamo picks a free port: https://github.com/ai-dynamo/dynamo/blob/0059bada94f8c52586523424ee05d4b2a1063608/components/src/dynamo/sglang/args.py
		setup.MayChoosePort = !c.Has(flagBootstrapPort) && (c.Program.Wraps || !c.showsAll())
	}

	switch backend {
	case "nixl":
		plugin := cmp.Or(c.Env[envNIXLBackend], "UCX")
		setup.UCX, setup.Libfabric = plugin == "UCX", plugin == "LIBFABRIC"
		setup.UCXTransports, setup.UCXDevices = c.Env[envTransports], c.Env[envDevices]
	case "mooncake", "mooncake_tcp":
		// Mooncake asks only whether the variable is set, so MC_FORCE_TCP=0 forces TCP too:
		// https://github.com/kvcache-ai/Mooncake/blob/v0.3.12.post1/mooncake-transfer-engine/src/transfer_engine_impl.cpp
		_, forced := c.Env[envForceTCP]
		setup.OnlyTCP = forced || backend == "mooncake_tcp"
	}
	if backend != "nixl" && !setup.OnlyTCP {
		setup.RDMADevices = c.Text(flagCards)
	}
}

// timeout is zero where it cannot be known.
func (c command) timeout(variable string) time.Duration {
	text, given := c.Env[variable]
	if !given && c.AllVariables {
		return defaultTimeout
	}
	seconds, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// size reads a degree of parallelism; zero where it cannot be known.
func (c command) size(flag string) int {
	n, _ := strconv.Atoi(c.orDefault(flag, "1"))
	if n > maxParallel {
		return 0
	}
	return n
}

// ranksOfOneCache is how many schedulers share their requests. With attention that is data-parallel, --tp-size counts those of all caches.
func (c command) ranksOfOneCache() int {
	if c.Has(flagDPAttention) {
		return c.size(flagTP) / max(1, c.size(flagDP))
	}
	return c.size(flagTP)
}

func (c command) listeners() ([]engine.Listener, *model.Failure) {
	port, failure := c.Port()
	switch {
	case c.Number(flagNodeRank, 0) > 0:
		return nil, model.Failf(model.ReasonNoHTTP, "this node has no front end: its leader counts the requests")
	case failure != nil:
		return nil, failure
	case c.Program.Wraps:
		return []engine.Listener{{Port: port}}, nil
	case c.Has(flagGRPC), c.Has(flagOldGRPC):
		// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/entrypoints/grpc_server.py
		return []engine.Listener{{Port: c.Number(flagGRPCHTTP, port+1)}}, nil
	default:
		return []engine.Listener{{Port: port, TLS: c.Has(flagCertFile)}}, nil
	}
}
