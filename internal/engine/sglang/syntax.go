package sglang

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/engine/launch"
)

var syntax = &launch.Syntax{
	Programs: []*launch.Program{
		{
			Name:        "SGLang",
			Commands:    [][]string{{"sglang", "serve"}, {"sglang.cli.main", "serve"}, {"sglang.launch_server"}},
			DefaultPort: 30000,
		},
		{
			Name:         "Dynamo",
			Commands:     [][]string{{"dynamo.sglang"}, {"dynamo.sglang.main"}, {"dynamo.sglang.__main__"}},
			PortVariable: "DYN_SYSTEM_PORT",
			Wraps:        true,
		},
	},
	Positional: "model-path",
	Telltale:   "disaggregation-transfer-backend",
}

// These flags are kept. SGLang declares them in
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/server_args.py
var (
	// The model, and where it is served.
	flagModelPath  = syntax.AddFlag(launch.Flag{Name: "model-path", Abbreviation: "model", Takes: launch.Name})
	flagServedName = syntax.AddFlag(launch.Flag{Name: "served-model-name", Abbreviation: "served", Takes: launch.Name})
	_              = syntax.AddFlag(launch.Flag{Name: launch.FlagConfig, Takes: launch.Path})
	_              = syntax.AddFlag(launch.Flag{Name: launch.FlagPort, Abbreviation: "por", Takes: launch.Number})
	_              = syntax.AddFlag(launch.Flag{Name: launch.FlagHost, Takes: launch.Name})
	flagCertFile   = syntax.AddFlag(launch.Flag{Name: "ssl-certfile", Abbreviation: "ssl-ce", Takes: launch.Path})
	flagMetrics    = syntax.AddFlag(launch.Flag{Name: "enable-metrics"})
	flagGRPC       = syntax.AddFlag(launch.Flag{Name: "smg-grpc-mode"})
	flagOldGRPC    = syntax.AddFlag(launch.Flag{Name: "grpc-mode"})
	flagGRPCHTTP   = syntax.AddFlag(launch.Flag{Name: "smg-http-sidecar-port", Short: "--grpc-http-sidecar-port", Takes: launch.Number, MovesPort: true})
	// Dynamo takes any of the other flags from one section of this file.
	flagDynamoConfig = syntax.AddFlag(launch.Flag{Name: "disagg-config", Takes: launch.Path})

	// Parallelism. If a flag that places the ranks is unknown, it is better to expect no ranks than wrong ones.
	flagTP          = syntax.AddFlag(launch.Flag{Name: "tp-size", Short: "--tensor-parallel-size", Abbreviation: "tp", Takes: launch.Number})
	flagPP          = syntax.AddFlag(launch.Flag{Name: "pp-size", Short: "--pipeline-parallel-size", Abbreviation: "pp", Takes: launch.Number})
	flagDP          = syntax.AddFlag(launch.Flag{Name: "dp-size", Short: "--data-parallel-size", Abbreviation: "dp", Takes: launch.Number})
	flagDPAttention = syntax.AddFlag(launch.Flag{Name: "enable-dp-attention", Abbreviation: "enable-dp-a"})
	flagNodeRank    = syntax.AddFlag(launch.Flag{Name: "node-rank", Abbreviation: "node", Takes: launch.Number, Voids: flagDP})
	flagLeader      = syntax.AddFlag(launch.Flag{Name: "dist-init-addr", Short: "--nccl-init-addr", Abbreviation: "dist-i", Takes: launch.Name})

	// The hand-over.
	flagMode          = syntax.AddFlag(launch.Flag{Name: "disaggregation-mode", Abbreviation: "disaggregation-m", Takes: launch.Name})
	flagBackend       = syntax.AddFlag(launch.Flag{Name: "disaggregation-transfer-backend", Abbreviation: "disaggregation-t", Takes: launch.Name})
	flagBootstrapPort = syntax.AddFlag(launch.Flag{Name: "disaggregation-bootstrap-port", Abbreviation: "disaggregation-b", Takes: launch.Number})
	flagCards         = syntax.AddFlag(launch.Flag{Name: "disaggregation-ib-device", Abbreviation: "disaggregation-i", Takes: launch.JSON, Reduce: reduceCards})
	flagPageSize      = syntax.AddFlag(launch.Flag{Name: "page-size", Abbreviation: "page", Takes: launch.Number})
	flagCacheDType    = syntax.AddFlag(launch.Flag{Name: "kv-cache-dtype", Abbreviation: "kv-cache-d", Takes: launch.Name})
)

// These variables are kept. SGLang declares its own in
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/environ.py
var (
	envBootstrapTimeout = syntax.AddVariable("SGLANG_DISAGGREGATION_BOOTSTRAP_TIMEOUT")
	envWaitingTimeout   = syntax.AddVariable("SGLANG_DISAGGREGATION_WAITING_TIMEOUT")
	envNIXLBackend      = syntax.AddVariable("SGLANG_DISAGGREGATION_NIXL_BACKEND")
	envForceTCP         = syntax.AddVariable("MC_FORCE_TCP")
	envTransports       = syntax.AddVariable("UCX_TLS")
	envDevices          = syntax.AddVariable("UCX_NET_DEVICES")
)

var cardName = regexp.MustCompile(`^[\w-]{1,64}$`)

// reduceCards makes one list of the cards, which may be given as a list for each GPU. The name of a file with such lists gives none.
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/distributed/device_communicators/mooncake_transfer_engine.py
func reduceCards(text string) (string, error) {
	const maxCards = 64 // above those of the largest nodes
	var byGPU map[string]string
	if json.Unmarshal([]byte(text), &byGPU) == nil {
		text = strings.Join(slices.Collect(maps.Values(byGPU)), ",")
	}
	var cards []string
	for card := range strings.SplitSeq(text, ",") {
		if name := strings.TrimSpace(card); cardName.MatchString(name) {
			cards = append(cards, name)
		}
	}
	slices.Sort(cards)
	cards = slices.Compact(cards)
	return strings.Join(cards[:min(len(cards), maxCards)], ","), nil
}
