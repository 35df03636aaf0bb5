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
	// UsesMooncake and UsesMoRI name the libraries that move KV in NIXL's place.
	UsesMooncake
	UsesMoRI
)

// Has reports whether all of the others hold.
func (c Circumstances) Has(others Circumstances) bool { return c&others == others }
