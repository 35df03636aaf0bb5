package model

import (
	"slices"
	"time"
)

// Settings are the named settings of a running server. Nothing else of its
// arguments or environment is kept, because both can hold keys.
type Settings struct {
	// Adapter names the engine whose command it is.
	Adapter string
	Model   string
	// Role is what the arguments declare; empty for kv_both.
	Role Role
	// Connectors are the KV connectors in the order in which vLLM asks them,
	// with a MultiConnector replaced by its children.
	Connectors []Connector
	// ConnectorsKnown is false where an empty Connectors proves nothing.
	ConnectorsKnown bool
	Bidirectional   bool
	// Lease and AbortTimeout are how long prefill holds unfetched blocks, in
	// newer and in older vLLM. Zero means not set.
	Lease, AbortTimeout time.Duration
	// WaitTimeout is how long a request waits in a queue for its peer before it fails; zero if that is not known.
	WaitTimeout time.Duration

	TensorParallel, PipelineParallel, DataParallel int
	// DataParallelRanks are the ranks expected on this server's metrics page.
	DataParallelRanks []int
	// Leader is the address at which the nodes of one server meet, if it is given.
	Leader string

	Setup Setup
}

// Connector is one KV connector of an engine.
type Connector struct {
	Name string
	Kind ConnectorKind
	// Transport names the library that moves the KV, and Holds is set if prefill keeps
	// the blocks until decode asks for them. Both are given only for a ConnectorWritten.
	Transport string
	Holds     bool
}

// ConnectorKind is what a connector does, as far as kvscope knows.
type ConnectorKind string

// Kinds of connector.
const (
	ConnectorPull ConnectorKind = "nixl_pull"
	ConnectorPush ConnectorKind = "nixl_push"
	// ConnectorWritten is any other by which prefill writes the KV into decode.
	ConnectorWritten ConnectorKind = "written"
	ConnectorCache   ConnectorKind = "cache"
	ConnectorUnknown ConnectorKind = "unknown"
)

// Connector returns the first connector of one of the kinds. s may be nil.
func (s *Settings) Connector(kinds ...ConnectorKind) (Connector, bool) {
	if s == nil {
		return Connector{}, false
	}
	for _, connector := range s.Connectors {
		if slices.Contains(kinds, connector.Kind) {
			return connector, true
		}
	}
	return Connector{}, false
}

// Has reports whether there is a connector of one of the kinds. s may be nil.
func (s *Settings) Has(kinds ...ConnectorKind) bool {
	_, found := s.Connector(kinds...)
	return found
}

// SetupOrZero returns the Setup of settings that may be nil.
func (s *Settings) SetupOrZero() Setup {
	if s == nil {
		return Setup{}
	}
	return s.Setup
}
