package model

// Circumstances are what an engine's log or settings show that changes a remedy.
type Circumstances uint16

// Circumstances.
const (
	// UsesUCX and UsesLibfabric name NIXL's backends.
	UsesUCX Circumstances = 1 << iota
	UsesLibfabric
	// LacksFabricMemory is set where the GPUs have NVLink between nodes, and the KV cache is in memory that cannot use it.
	LacksFabricMemory
	// StagesOnHost is set where GPU memory is copied through host memory to an RDMA card.
	StagesOnHost
	// HasTransportError is set where the finding quotes an error of the transport itself.
	HasTransportError
	// RunsSGLang names the engine. Without it, the words are those for vLLM.
	RunsSGLang
	// These name what moves the KV. Where NIXL shows beside another, the other is taken for a cache.
	UsesNIXL
	UsesMooncake
	UsesOtherConnector
)

// Circumstances are those that the connectors show. The settings may be nil.
func (s *Settings) Circumstances() (c Circumstances) {
	if s == nil {
		return 0
	}
	for _, connector := range s.Connectors {
		switch {
		case connector.Kind == ConnectorPull, connector.Kind == ConnectorPush, connector.Transport == "NIXL":
			c |= UsesNIXL
		case connector.Transport == "Mooncake":
			c |= UsesMooncake
		case connector.Kind != ConnectorCache:
			c |= UsesOtherConnector
		}
	}
	return c
}

// Server names the engine whose words a remedy has.
func (c Circumstances) Server() string {
	if c.Has(RunsSGLang) {
		return "sglang"
	}
	return "vllm"
}

// Transport names what a remedy takes to move the KV: NIXL, unless only another shows.
func (c Circumstances) Transport() string {
	switch {
	case c.Has(UsesNIXL):
	case c.Has(UsesMooncake):
		return "mooncake"
	case c.Has(UsesOtherConnector):
		return "other"
	}
	return "nixl"
}

// Has reports whether all of the others hold.
func (c Circumstances) Has(others Circumstances) bool { return c&others == others }
