package model

import "cmp"

// Values of Compat that stand for a setting left to vLLM.
const (
	Auto          = "auto"
	NoSpeculation = "none"
)

// Compat is what must fit between prefill and decode. What is not known is zero.
type Compat struct {
	// The compatibility hash covers these.
	Version string `json:"version,omitempty"`
	// Model is the name or path as given, which may not be the served name.
	Model            string        `json:"model,omitempty"`
	DType            string        `json:"dtype,omitempty"`
	CacheDType       string        `json:"cache_dtype,omitempty"`
	AttentionBackend string        `json:"attention_backend,omitempty"`
	HybridCache      string        `json:"hybrid_cache,omitempty"`
	Speculation      string        `json:"speculation,omitempty"`
	Mode             ConnectorKind `json:"mode,omitempty"`

	// It omits these.
	Revision       string `json:"revision,omitempty"`
	BlockSize      int    `json:"block_size,omitempty"`
	Layout         string `json:"layout,omitempty"`
	TensorParallel int    `json:"tensor_parallel_size,omitempty"`
}

// Compat takes each value from the workers' memory, else the metrics, else the
// arguments. It is zero for an engine that is not known to compare any with its peers.
func (e *Engine) Compat() Compat {
	details := DetailsOf(e.State.Value)
	connector, configured := e.Settings.Connector(ConnectorPull, ConnectorPush)
	if e.Settings != nil && e.Settings.Setup.Offloading {
		configured = false
	}
	// An adapter gives the mode itself where its engine compares settings whatever the connector.
	configured = configured || e.Settings.SetupOrZero().Compat.Mode != ""
	if !configured && (e.Settings.Has(ConnectorWritten) || details.Kind == "" && !e.Metrics.Value.NIXL) {
		return Compat{}
	}
	var c Compat
	if e.Settings != nil {
		c = e.Settings.Setup.Compat
		c.TensorParallel = e.Settings.TensorParallel
	}
	c.Version = e.Version
	c.Mode = cmp.Or(details.Kind, connector.Kind, c.Mode)
	c.AttentionBackend = cmp.Or(details.AttentionBackend, c.AttentionBackend)
	c.BlockSize = cmp.Or(details.BlockSize, int(e.Metrics.Value.Gauges[BlockTokens]), c.BlockSize)
	c.CacheDType = cmp.Or(details.CacheDType, c.CacheDType)
	c.Layout = cmp.Or(details.Layout, c.Layout)
	c.TensorParallel = cmp.Or(details.TensorParallel, c.TensorParallel)
	return c
}
