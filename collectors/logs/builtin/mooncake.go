package builtin

import (
	"regexp"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// session is how Mooncake names a peer's rank. SGLang's bans use the same name, and "@card" follows it in a path.
const session = `(?P<address>[\w.:\[\]%-]+:\d+)`

// mooncake is the Mooncake Transfer Engine, which moves KV for SGLang and for vLLM's MooncakeConnector. Its sources are under
// https://github.com/kvcache-ai/Mooncake/tree/3b5a594133958449a1feaf1c9e0fc1b553e34a28/mooncake-transfer-engine/src
var mooncake = &rule.Set{
	Shows: model.UsesMooncake,
	Rules: []rule.Rule{
		// transport/rdma_transport/rdma_context.cpp. It then leaves that card out.
		{Match: `GID is NULL, please check your GID index|No suitable GID found on |Failed to query GID \d+`, Native: true, Kind: model.Misconfigured, Cause: catalogue.RoCEGIDMissing},
		// SGLang starts all the same, and then each write finds its memory unregistered.
		{
			Match:  `(?:RdmaTransport: )?Failed to register memory(?: 0x|: addr| region)|Failed to retrieve dmabuf for|Memory region not registered by any active device`,
			Native: true, Kind: model.Misconfigured, Cause: catalogue.MemoryRegistrationFailed,
		},
		{Match: `(?:RdmaTransport: )?No available RNIC`, Native: true, Kind: model.Misconfigured, Cause: catalogue.BackendInitFailed},
		{Match: `Mooncake Transfer Engine initialization failed`, Kind: model.Misconfigured, Cause: catalogue.BackendInitFailed},

		// transport/rdma_transport/rdma_endpoint.cpp and worker_pool.cpp.
		{
			Match:  `Failed to modify QP to RT[RS]|Worker: Cannot make connection for endpoint: ` + session,
			Native: true, Kind: model.HandshakeFailed, Cause: catalogue.RemoteMetadataRejected,
		},
		{Match: `Worker: Process failed for slice(?: \(.*peer_nic: ` + session + `)?`, Native: true, Kind: model.TransferFailed, Cause: catalogue.RDMACompletionError},
		{Match: `Rail paused: peer=` + session, Native: true, Role: rule.Aftermath, Kind: model.TransferFailed, Cause: model.Undetermined},
		// MC_TRANSFER_TIMEOUT has passed. It is logged as information, by the Python module.
		{Match: `Sync (?:batch )?data transfer timeout after`, Level: unwrap.Info, Native: true, Kind: model.TransferFailed, Cause: catalogue.WriteFailed},

		// transfer_engine_impl.cpp. Without a card it takes TCP, unless its next line names NVLink.
		{
			Match: `Topology discovery complete\. Found 0 HCAs|Using TCP transport \(no HCA detected\)`, Level: unwrap.Info, Native: true,
			Kind: model.TransportDegraded, Cause: catalogue.TCPFallback, Summary: "Mooncake found no RDMA card, so it moves KV over TCP, and reports no error.",
		},
		{
			Match: `Using (?:Intra-Node NVLink|cross-node NVLink|NVLink|MUSA) transport`, Level: unwrap.Info, Native: true,
			Role: rule.Fact, Read: noteZeroCopy, About: "Mooncake's NVLink transport",
		},
		{Match: `installTransport, type=(?:rdma|efa)|Using RDMA transport`, Level: unwrap.Info, Native: true, Role: rule.Fact, About: "Mooncake's RDMA transport"},
		{Match: `MC_FORCE_TCP is set, using TCP`, Level: unwrap.Info, Native: true, Role: rule.Fact, About: "Mooncake on TCP, as MC_FORCE_TCP asks"},
		{Match: `Transfer Engine RPC using [\w ]+, listening on ` + session, Level: unwrap.Info, Native: true, Role: rule.Fact, About: "the start of Mooncake"},
		// Every start over TCP logs this as an error.
		{Match: `Local segment descriptor not found`, Native: true, Role: rule.Harmless},
	},
	// It logs through glog, so only the file's name tells its lines from another library's.
	Sites: []rule.Site{{
		Name:  regexp.MustCompile(`^(?:worker_pool|topology|rdma_(?:context|endpoint)|efa_(?:context|endpoint)|\w+_transport|transfer_(?:engine|metadata)\w*)\.cpp:`),
		Layer: mooncakeLayer, Shows: model.UsesMooncake,
	}},
	Regions: []rule.Region{{Native: regexp.MustCompile(`(?:^|[\s(])(?P<symbol>mooncake::[\w:]+|_ZNK?8mooncake\w+)`), Scope: rule.InTransfer}},
	Hints:   []string{"worker_pool.cpp", "rdma_context.cpp", "rdma_endpoint.cpp", "_transport.cpp", "transfer_metadata"},
}

func noteZeroCopy(_ *rule.Match, _ *rule.Failure, known *rule.Memory) rule.Verdict {
	known.Facts.ZeroCopy = true
	return rule.Noted
}
