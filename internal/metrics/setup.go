package metrics

import "github.com/kvscope/kvscope/internal/model"

var setup = &Section{Title: "How each engine is set up"}

// How an engine with a NIXL connector is set up.
var (
	CompatInfo = setup.perEngine(Gauge, "compat_info",
		"1, labelled with what must fit between prefill and decode. The compatibility hash covers the labels from version to mode, and omits the rest. "+
			"A label is empty when not known, and auto where vLLM chooses.",
		"version", "model_path", "dtype", "cache_dtype", "attention_backend", "hybrid_cache", "speculation", "mode",
		"revision", "block_size", "layout", "tensor_parallel_size")
	SideChannelListening = setup.perEngine(Gauge, "side_channel_listening",
		"1 if the engine's socket table shows its handshake listener. Absent while it starts, and where its port is not known.")
)

func (out sink) setup(a model.Assessment) {
	name, pool := a.Engine.Name, a.Engine.Pool
	if c := a.Compat; c != (model.Compat{}) {
		out.value(CompatInfo, 1, name, pool, c.Version, c.Model, c.DType, c.CacheDType, c.AttentionBackend, c.HybridCache, c.Speculation, string(c.Mode),
			c.Revision, ifKnown(c.BlockSize), c.Layout, ifKnown(c.TensorParallel))
	}
	if a.SideChannel != nil {
		out.flag(SideChannelListening, a.SideChannel.Listening, name, pool)
	}
}
