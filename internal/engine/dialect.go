package engine

import "github.com/kvscope/kvscope/internal/model"

// Dialect is one such program.
type Dialect struct {
	Name string

	// Commands start it: a script or a Python module, and any subcommand. Recordings give the first.
	Commands [][]string
	// Its metrics are at the port in PortVariable if it has one, else at --port, else at DefaultPort.
	DefaultPort  int
	PortVariable string
	// Wraps is set if its own code configures the engine. What its arguments and
	// variables lack may then be set all the same, and it has none of vLLM's HTTP API.
	// Any program but vLLM's own server needs it, or is found to lack a connector.
	Wraps bool

	// Prefixes begin the names of its metrics.
	Prefixes []string
	// Spellings are its own names for series, without a prefix. They are tried after vLLM's.
	Spellings map[model.Series]string
	// Relayed is set if another process serves its page, where a series appears only once it is recorded.
	Relayed bool
}

// VLLM is also what a program of no known dialect is taken for.
var VLLM = &Dialect{
	Name: "vLLM",
	Commands: [][]string{
		{"vllm", "serve"}, {"vllm-rs", "serve"}, {"vllm.entrypoints.cli.main", "serve"},
		{"vllm.entrypoints.openai.api_server"}, {"vllm.entrypoints.launchers.api_server.entry"},
	},
	DefaultPort: 8000,
	Prefixes:    []string{"vllm:"},
	Spellings:   map[model.Series]string{model.OffloadLoadBytes: `kv_offload_total_bytes{transfer_type="CPU_to_GPU"}`},
}

// All are the known dialects.
var All = []*Dialect{
	VLLM,
	{
		Name:         "Dynamo", // it passes vLLM's metrics on unchanged
		Commands:     [][]string{{"dynamo.vllm"}, {"dynamo.vllm.main"}, {"dynamo.vllm.__main__"}},
		PortVariable: "DYN_SYSTEM_PORT",
		Wraps:        true,
	},
	{
		Name:     "Ray Serve", // its engines are actors, with no command of their own
		Prefixes: []string{"ray_vllm_", "ray_vllm:"},
		Relayed:  true,
	},
}
