package simulate

import "cmp"

// Sizes of the simulated model and cache.
const (
	BlockTokens   = 16
	CacheBlocks   = 1 << 16
	bytesPerToken = 1 << 17
)

// tokensPerTick is how fast a running request generates.
const tokensPerTick = 5

// Engine is one engine's metrics, since its last start.
type Engine struct {
	// Deployment has the engine's own Ranks and Blocks.
	Deployment
	// Name stays through a restart.
	Name string
	// Started is in Unix seconds.
	Started float64

	PromptTokens, LocalCompute, LocalCacheHit, ExternalKVTransfer float64
	GenerationTokens                                              float64
	PrefixHits, ExternalHits, OffloadLoadBytes                    float64
	Errors, FailedTransfers, Expired                              float64
	// Deferred are those of the Waiting that wait for their KV.
	Running, Waiting, Deferred, HeldTokens float64

	FirstToken, PromptSizes, ComputedSizes, MaxTokens Histogram
	Samples, PrefillSeconds                           Histogram
	TransferBytes, TransferSeconds                    Histogram

	// Received counts the hand-overs whose KV reached this decode, whichever side moved it. No page has it.
	Received int

	// activeTokens are in the cache for requests that have not ended.
	activeTokens float64
	generating   int
	// inbound requests are meant for this decode, and still on prefill.
	inbound int
	// awaited requests are held by this prefill, and will be read.
	awaited int
	// queueEnd is the tick at which the last request in the queue starts.
	queueEnd               int
	drained, hanging, hung bool
	systemSeen             [len(systemTokens)]bool

	held      map[int32]holding
	unnoticed []int32
	orphans   int
}

func newEngine(name string, deployment Deployment, started float64) *Engine {
	deployment.Ranks, deployment.Blocks = max(1, deployment.Ranks), cmp.Or(deployment.Blocks, CacheBlocks)
	return &Engine{
		Deployment: deployment, Name: name, Started: started, held: map[int32]holding{},
		FirstToken: Histogram{Bounds: secondsBounds}, TransferSeconds: Histogram{Bounds: secondsBounds}, PrefillSeconds: Histogram{Bounds: secondsBounds},
		PromptSizes: Histogram{Bounds: tokenBounds}, ComputedSizes: Histogram{Bounds: tokenBounds}, MaxTokens: Histogram{Bounds: tokenBounds},
		Samples: Histogram{Bounds: sampleBounds}, TransferBytes: Histogram{Bounds: bytesBounds},
	}
}

// CacheUsage is the share of the KV cache that requests use, or that is held for decode.
func (e *Engine) CacheUsage() float64 {
	return min(1, (e.HeldTokens+e.activeTokens)/float64(BlockTokens*e.Blocks))
}

// Idle reports whether a restart would lose no request.
func (e *Engine) Idle() bool { return e.inFlight() == 0 && e.awaited == 0 }

// inFlight is the load that a router would count.
func (e *Engine) inFlight() int { return int(e.Running+e.Waiting) + e.inbound }

// Hang freezes the engine until it is restarted. An engine hangs within a step,
// so this takes effect once a request is running.
func (e *Engine) Hang() { e.hanging = true }

// Hung reports whether the engine has frozen.
func (e *Engine) Hung() bool { return e.hung }

func (e *Engine) endTick() {
	if !e.hung {
		e.GenerationTokens += float64(e.generating * tokensPerTick)
		e.hung = e.hanging && e.Running > 0
	}
}

// schedule looks a waiting request up in the caches, and gives it its blocks.
func (e *Engine) schedule(w work) {
	e.PrefixHits += float64(w.cached)
	e.ExternalHits += float64(w.external)
	e.activeTokens += float64(w.tokens)
}

func (e *Engine) start() {
	e.Waiting--
	e.Running++
}

func (e *Engine) computed(w work) float64 {
	if e.Release != Current {
		return float64(max(1, w.missing()))
	}
	return float64(w.missing())
}

func (e *Engine) promptSeconds(w work) float64 {
	const secondsPerToken = 2e-5
	return max(0.02+secondsPerToken*e.computed(w), float64(w.computeTicks)*Tick.Seconds())
}

func (e *Engine) firstToken(w work) {
	e.generating++
	e.GenerationTokens++
	e.FirstToken.observe(e.promptSeconds(w), 1)
	e.PromptTokens += float64(w.tokens)
	e.LocalCacheHit += float64(w.cached)
	e.ExternalKVTransfer += float64(w.external)
	e.LocalCompute += e.computed(w)
}

// abort ends a request whose client has left. vLLM observes nothing of it.
func (e *Engine) abort(w work) {
	e.Running--
	e.generating--
	e.activeTokens -= float64(w.tokens)
}

func (e *Engine) finish(w work) {
	e.abort(w)
	e.observeEnd(w)
}

// fail ends a waiting request with an error. It is observed, but adds no tokens.
func (e *Engine) fail(w work) {
	e.Waiting--
	e.activeTokens -= float64(w.tokens)
	e.Errors++
	e.FirstToken.observe(0.02, 1)
	w.cached, w.external = 0, 0
	e.observeEnd(w)
}

// observeEnd counts each sibling as a request, but n only once, with the last.
func (e *Engine) observeEnd(w work) {
	e.PromptSizes.observe(float64(w.tokens), 1)
	e.ComputedSizes.observe(e.computed(w), 1)
	e.MaxTokens.observe(float64(w.maxTokens), 1)
	e.PrefillSeconds.observe(e.promptSeconds(w), 1)
	if w.parent != nil {
		w.parent.ended++
	}
	if w.parent == nil || w.parent.ended == w.parent.samples {
		e.Samples.observe(float64(w.samples()), 1)
	}
}

func (e *Engine) serveAtOnce(w work) {
	if e.hung {
		return
	}
	e.step()
	e.Running++
	e.schedule(w)
	e.firstToken(w)
	e.GenerationTokens += float64(w.maxTokens - 1)
	e.finish(w)
}

// transfer is observed once for each rank. It returns the bytes of all of them.
func (e *Engine) transfer(tokens int32, ranks int, bytesPerSecond float64) float64 {
	bytes := float64(tokens) * bytesPerToken / float64(ranks)
	e.TransferBytes.observe(bytes, ranks)
	e.TransferSeconds.observe(0.002+bytes/bytesPerSecond, ranks)
	return bytes * float64(ranks)
}
