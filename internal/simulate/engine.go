package simulate

// Sizes of the simulated model and cache.
const (
	BlockTokens   = 16
	CacheBlocks   = 1 << 16
	bytesPerToken = 1 << 17
)

var (
	tokenBounds   = []float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5}
	secondsBounds = []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5}
	bytesBounds   = []float64{1 << 21, 1 << 23, 1 << 25, 1 << 27, 1 << 29, 1 << 31, 1 << 33}
)

// Histogram counts observations by bucket. The last bucket has no bound.
type Histogram struct {
	Bounds     []float64
	Buckets    [17]float64
	Count, Sum float64
}

func (h *Histogram) observe(value float64, times int) {
	bucket := 0
	for bucket < len(h.Bounds) && value > h.Bounds[bucket] {
		bucket++
	}
	h.Buckets[bucket] += float64(times)
	h.Count += float64(times)
	h.Sum += value * float64(times)
}

// Engine is one engine's metrics, since its last start.
type Engine struct {
	Deployment
	// Started is in Unix seconds.
	Started float64

	PromptTokens, LocalCompute, LocalCacheHit, ExternalKVTransfer float64
	PrefixHits, ExternalHits, OffloadLoadBytes                    float64
	Errors, FailedTransfers, Expired                              float64
	Running, Waiting, HeldTokens                                  float64

	FirstToken, PromptSizes, ComputedSizes, MaxTokens Histogram
	TransferBytes, TransferSeconds                    Histogram

	held      map[int32]holding
	unnoticed []int32
	orphans   int
}

func newEngine(deployment Deployment, started float64) *Engine {
	return &Engine{
		Deployment: deployment, Started: started, held: map[int32]holding{},
		FirstToken: Histogram{Bounds: secondsBounds}, TransferSeconds: Histogram{Bounds: secondsBounds},
		PromptSizes: Histogram{Bounds: tokenBounds}, ComputedSizes: Histogram{Bounds: tokenBounds}, MaxTokens: Histogram{Bounds: tokenBounds},
		TransferBytes: Histogram{Bounds: bytesBounds},
	}
}

// CacheUsage is the share of the KV cache that is held for decode.
func (e *Engine) CacheUsage() float64 { return min(1, e.HeldTokens/(BlockTokens*CacheBlocks)) }

// work is one request as one engine sees it.
type work struct {
	number, tokens, cached, external, maxTokens int32
}

func (e *Engine) schedule(w work) {
	e.Waiting++
	e.PrefixHits += float64(w.cached)
	e.ExternalHits += float64(w.external)
}

func (e *Engine) computed(w work) float64 {
	if e.Release != Current {
		return float64(max(1, w.tokens-w.cached-w.external))
	}
	return float64(w.tokens - w.cached - w.external)
}

func (e *Engine) firstToken(w work) {
	const secondsPerToken = 2e-5
	e.Waiting--
	e.Running++
	e.FirstToken.observe(0.02+secondsPerToken*e.computed(w), 1)
	e.PromptTokens += float64(w.tokens)
	e.LocalCacheHit += float64(w.cached)
	e.ExternalKVTransfer += float64(w.external)
	e.LocalCompute += e.computed(w)
}

func (e *Engine) finish(w work) {
	e.Running--
	e.PromptSizes.observe(float64(w.tokens), 1)
	e.ComputedSizes.observe(e.computed(w), 1)
	e.MaxTokens.observe(float64(w.maxTokens), 1)
}

// fail ends a request with an error. It is observed, but adds no tokens.
func (e *Engine) fail(w work) {
	e.Waiting--
	e.Running++
	e.Errors++
	e.FirstToken.observe(0.02, 1)
	e.finish(work{tokens: w.tokens, maxTokens: w.maxTokens})
}

// transfer returns the bytes of all ranks.
func (e *Engine) transfer(tokens int32, bytesPerSecond float64) float64 {
	bytes := float64(tokens) * bytesPerToken / float64(e.Ranks)
	e.TransferBytes.observe(bytes, e.Ranks)
	e.TransferSeconds.observe(0.002+bytes/bytesPerSecond, e.Ranks)
	return bytes * float64(e.Ranks)
}
