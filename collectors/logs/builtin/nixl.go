package builtin

import (
	"regexp"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file has NIXL, and libfabric under it. UCX has a file of its own.

// The layers of the transports, from the wire upwards.
const (
	ucxLayer = iota + 1
	libfabricLayer
	nixlLayer
	mooncakeLayer
)

// nixlAPI is NIXL's Python wrapper. Its exceptions hold only a status, so the frame must say which call failed.
// https://github.com/ai-dynamo/nixl/blob/8770b655a6b17b5cdf7d2b56b6e0be5392496df5/src/api/python/_api.py#L398
var nixlAPI = regexp.MustCompile(`nixl\w*/_api\.py$`)

var nixl = &rule.Set{
	Shows: model.UsesNIXL,
	Rules: []rule.Rule{
		{Match: `(?P<target>\w+ = )?(?:self\.)?agent\.loadRemoteMD\(`, Role: rule.Statement, Kind: model.HandshakeFailed, Cause: catalogue.RemoteMetadataRejected, Scope: rule.InMetadata | rule.InTransfer},
		{Match: `(?:self\.)?agent\.registerMem\(`, Role: rule.Statement, Kind: model.Misconfigured, Cause: catalogue.MemoryRegistrationFailed, Scope: rule.InTransfer},
		{Match: `(?P<target>[\w.\[\]]+ = )?(?:self\.)?agent\.createBackend\(`, Role: rule.Statement, Kind: model.Misconfigured, Cause: catalogue.BackendInitFailed, Scope: rule.InTransfer},
		{Match: `(?P<status>NIXL_ERR_[A-Z_]+)`, Role: rule.Ending, Scope: rule.InMetadata, Kind: model.HandshakeFailed, Cause: catalogue.RemoteMetadataRejected},
		{Match: `(?P<class>nixl\w+Error)[:('" ]+(?P<status>NIXL_ERR_[A-Z_]+)|could send the inter-agent notifications`, Role: rule.Aftermath, Kind: model.TransferFailed, Cause: model.Undetermined},
		{Match: `Backend UCX was instantiated`, Level: unwrap.Info, Role: rule.Fact, Shows: model.UsesUCX, About: "NIXL's UCX backend"},
		{Match: `Backend LIBFABRIC was instantiated`, Level: unwrap.Info, Role: rule.Fact, Shows: model.UsesLibfabric, About: "NIXL's LIBFABRIC backend"},
	},
	// NIXL logs through abseil, so only the file's name tells its lines from another library's.
	// https://github.com/ai-dynamo/nixl/blob/8770b655a6b17b5cdf7d2b56b6e0be5392496df5/src/utils/common/nixl_log.h#L44
	Sites: []rule.Site{
		{Name: regexp.MustCompile(`^(?:nixl|ucx|libfabric|backend_plugin|plugin_manager|mem_section)\w*\.(?:cpp|h):`), Layer: nixlLayer},
		// NCCL uses libfabric too, so only NIXL's own files show NIXL's backend.
		{Name: regexp.MustCompile(`^libfabric_`), Shows: model.UsesLibfabric},
	},
	Regions: []rule.Region{
		{File: regexp.MustCompile(`_api\.py$`), Function: rule.Functions(`add_remote_agent`), Scope: rule.InMetadata | rule.InTransfer},
		{File: nixlAPI, Function: rule.Functions(`register_memory`), Scope: rule.InTransfer, Kind: model.Misconfigured, Cause: catalogue.MemoryRegistrationFailed},
		{File: nixlAPI, Function: rule.Functions(`create_backend`), Scope: rule.InTransfer, Kind: model.Misconfigured, Cause: catalogue.BackendInitFailed},
		{File: regexp.MustCompile(`/nixl(?:_cu\d+|_rocm)?/`), Scope: rule.InTransfer},
		{Exception: regexp.MustCompile(`^[\w.]*nixl`), Scope: rule.TransportError},
		// These move other things than KV over the same transports.
		{Native: regexp.MustCompile(`(?i)(?P<library>libnccl|\bnccl[A-Z_]|nvshmem|lib(?:mpi|ucc)\b|deep_ep|nixl_ep)`), Scope: rule.Foreign},
		{Native: regexp.MustCompile(`\b(?P<library>lib(?:nixl|plugin_(?:UCX|LIBFABRIC))[\w-]*\.so)`), Scope: rule.InTransfer},
		{Native: regexp.MustCompile(`(?:^|[\s(])(?P<symbol>nixl[A-Z][\w:]+|_ZNK?\d+nixl\w+)`), Scope: rule.InTransfer},
		{Native: regexp.MustCompile(`nixl[\w:]*(?:registerMem|createBackend)`), Scope: rule.InStartUp},
	},
	Hints: []string{"_agent.cpp", "_utils.cpp", "_backend.cpp"},
}

// libfabric is the transport under NIXL on AWS's EFA.
var libfabric = &rule.Set{
	Format: unwrap.Format{Loggers: []unwrap.Logger{
		{Prefix: regexp.MustCompile(`^(?P<site>libfabric):(?P<pid>\d+):\S*<(?P<level>\w+)>`), Landmark: `libfabric:\d+:`},
	}},
	Sites: []rule.Site{{Name: regexp.MustCompile(`^libfabric$`), Layer: libfabricLayer}},
	Regions: []rule.Region{
		{Native: regexp.MustCompile(`\b(?P<library>libfabric[\w-]*\.so)`), Scope: rule.InTransfer},
		{Native: regexp.MustCompile(`(?:^|[\s(])(?P<symbol>(?:fi|ofi|efa)_[a-z]\w+)`), Scope: rule.InTransfer},
		{Native: regexp.MustCompile(`fi_(?:getinfo|mr_reg)`), Scope: rule.InStartUp},
	},
	Hints: []string{"libfabric"},
}
