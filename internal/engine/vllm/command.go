package vllm

import (
	"cmp"

	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/model"
)

// maxParallel is above any real degree of parallelism.
const maxParallel = 1024

// command gives a launcher's flags and variables the meaning that vLLM gives them.
type command struct{ *launch.Command }

func describe(launched *launch.Command) *engine.Command {
	c := command{launched}
	settings := c.settings()
	listeners, noListener := c.listeners()
	dataParallel := max(1, settings.DataParallel)
	return &engine.Command{
		Settings:       settings,
		Listeners:      listeners,
		NoListener:     noListener,
		HidesListeners: c.Has(flagDPMultiPort) && c.localRanks() == 0,
		// Each data-parallel rank adds its number to both ports. Older vLLM has a side channel for each tensor-parallel rank too.
		// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_scheduler.py#L71
		// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_events.py#L495
		Reserved: []engine.PortRange{
			{First: settings.Setup.FirstSideChannelPort(), Count: dataParallel * max(1, settings.TensorParallel)},
			{First: settings.Setup.EventsPort, Count: dataParallel},
		},
		HasVersionPage: !c.Program.Wraps,
		TitlePrefix:    cmp.Or(c.Env[envTitlePrefix], "VLLM") + "::",
	}
}

func (c command) settings() *model.Settings {
	settings := &model.Settings{
		Model:             cmp.Or(c.Text(flagServedName), c.Text(flagModel)),
		TensorParallel:    c.size(flagTP),
		PipelineParallel:  c.size(flagPP),
		DataParallel:      c.size(flagDP),
		DataParallelRanks: c.dataParallelRanks(),
		AbortTimeout:      duration(seconds(c.Env[envAbortTimeout])),
		Setup:             c.setup(),
	}
	if leader := cmp.Or(c.Text(flagDPAddress), c.Text(flagMaster)); !launch.IsLoopback(leader) {
		settings.Leader = leader
	}
	c.readConnectors(settings)
	return settings
}

// size reads a degree of parallelism; zero where it cannot be known.
func (c command) size(flag string) int {
	if n := c.Number(flag, 0); n >= 1 && n <= maxParallel {
		return n
	}
	if c.Has(flag) || c.Partial() {
		return 0
	}
	return 1
}

// dataParallelRanks returns the ranks that this server reports for: one behind an external load balancer, those of
// its node in the hybrid modes, and otherwise all. It follows https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/engine/arg_utils.py#L2081
func (c command) dataParallelRanks() []int {
	size, node, nodes := c.size(flagDP), c.Number(flagNodeRank, 0), max(1, c.Number(flagNodes, 1))
	first, count := 0, size
	switch {
	case size <= 1:
		return nil
	case c.Has(flagDPRank), c.Has(flagDPExternal):
		first, count = c.Number(flagDPRank, node*size/nodes), 1
	case c.Has(flagDPStartRank), c.Has(flagDPHybrid), c.Has(flagDPMultiPort), c.Has(flagHeadless):
		count = min(size, c.Number(flagDPLocal, max(1, size/nodes)))
		first = node * count
		if nodes > 1 {
			first = node * size / nodes // one rank may span several nodes
		}
		first = c.Number(flagDPStartRank, first)
	}
	var ranks []int
	for i := range count {
		ranks = append(ranks, first+i)
	}
	return ranks
}

func (c command) listeners() ([]engine.Listener, *model.Failure) {
	port, failure := c.Port()
	switch {
	case c.Has(flagHeadless):
		return nil, model.Failf(model.ReasonNoHTTP, "a --headless node serves no metrics: its leader reports for it")
	case c.Has(flagGRPC):
		return nil, model.Failf(model.ReasonNoHTTP, "with --grpc there is no metrics page")
	case failure != nil:
		return nil, failure
	case c.Program.Wraps:
		return []engine.Listener{{Port: port}}, nil
	}

	tls := c.Has(flagCertFile)
	listeners := []engine.Listener{{Port: port, UnixSocket: c.Text(flagUDS), TLS: tls}}
	// In this mode each local rank is a server, on the port after the last:
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/entrypoints/openai/dp_supervisor.py#L119
	for i := 1; c.Has(flagDPMultiPort) && i < c.localRanks(); i++ {
		listeners = append(listeners, engine.Listener{Port: port + i, TLS: tls})
	}
	return listeners, nil
}

// localRanks is zero if the arguments do not tell how many data-parallel ranks run here.
func (c command) localRanks() int {
	return cmp.Or(len(c.dataParallelRanks()), min(c.Number(flagDPLocal, 0), maxParallel))
}
