package model

import "time"

// Work is what an engine did over a span of time: one step between two scrapes,
// or many added up. Counts are of requests, never of ranks.
//
// An engine tells of a request twice. Its tokens are counted with its first output
// token: promptly, but only in sum. Its size is known when it ends, which may be minutes later.
type Work struct {
	From, To time.Time
	Seconds  float64
	// Unwatched is set on an engine's first step, which is all that it did before kvscope came.
	Unwatched bool
	// Restarted is set on the step in which its counters began again.
	Restarted bool

	// PromisedTokens are those that a connector promised when their requests were scheduled, whether or not they came.
	PromisedTokens float64

	// These are counted at the first token. ExternalTokens are credited to
	// any connector, and ReceivedTokens are the part that came from prefill.
	Started, PromptTokens, ComputedTokens float64
	ExternalTokens, ReceivedTokens        float64

	// These are counted at the end. MultiToken requests asked for more than one token.
	// A request with n above 1 ends n times, and all but one of those are Siblings.
	Finished, MultiToken, Errored, Siblings float64
	// FullyLoaded requests had at most their last token computed.
	FullyLoaded    float64
	PrefillSeconds float64
	// Prompts are the requests' whole sizes, and Computed the tokens that the engine computed for each, if Sized.
	Prompts, Computed Sizes
	Sized             bool

	// Transferred counts the transfers that this engine made, and Arrived the requests whose KV came, whichever side moved it.
	Transferred, Arrived, Failed, Expired float64
	// Offered counts the requests that a prefill finished for hand-over.
	Offered float64
	// ArrivedTokens go with Arrived. Behind a queue, the ReceivedTokens are counted much later.
	ArrivedTokens float64

	// BesideCache is set if a cache connector may supply external tokens too. OffloadBytes were loaded from one.
	BesideCache  bool
	OffloadBytes float64
	// CacheServed requests had their KV from a cache that is asked first, so that their hand-over needed no transfer.
	CacheServed float64
	// FallbackTokens came from a cache that is asked last, which shows that no hand-over came.
	FallbackTokens float64

	// These are as they stood at its end.
	Running, Waiting, BlockTokens float64
}

// MostHealthChecks is the most health checks that an engine is taken to get in a second.
const MostHealthChecks = 0.6

// Add extends w by the work that followed it.
func (w *Work) Add(next Work) {
	switch {
	case next.To.IsZero():
	case w.To.IsZero():
		*w = next
	default:
		w.AddScaled(&next, 1)
		w.To, w.Running, w.Waiting, w.BlockTokens, w.Sized = next.To, next.Running, next.Waiting, next.BlockTokens, next.Sized
	}
}

// Scale weights every count, to let old work fade.
func (w *Work) Scale(factor float64) {
	same := *w
	w.AddScaled(&same, factor-1)
}

// Remember adds a step, and lets the rest fade so that w stands for about so many finished requests.
func (w *Work) Remember(step Work, requests float64) {
	// A request's start and its end must both be in w, so it keeps a few minutes at any rate.
	const mostForgotten = 0.04
	w.Scale(1 - min(mostForgotten, step.Finished/requests))
	if step.Unwatched {
		step.Scale(min(1, requests/max(1, step.Finished)))
	}
	w.Add(step)
}

// AddScaled adds a multiple of other's counts.
func (w *Work) AddScaled(other *Work, factor float64) {
	from := other.Counts()
	for i, count := range w.Counts() {
		*count += factor * *from[i]
	}
	for i := range SizeEdges {
		w.Prompts[i] += factor * other.Prompts[i]
		w.Computed[i] += factor * other.Computed[i]
	}
}

// Counts lists the fields that add up over steps.
func (w *Work) Counts() [22]*float64 {
	return [...]*float64{
		&w.Seconds, &w.PromisedTokens, &w.Started, &w.PromptTokens, &w.ComputedTokens, &w.ExternalTokens, &w.ReceivedTokens,
		&w.Finished, &w.MultiToken, &w.Errored, &w.Siblings, &w.FullyLoaded, &w.PrefillSeconds,
		&w.Transferred, &w.Offered, &w.Arrived, &w.Failed, &w.Expired, &w.OffloadBytes, &w.ArrivedTokens, &w.CacheServed, &w.FallbackTokens,
	}
}

// OneToken counts the finished requests that asked for a single token, as routers ask of prefill.
func (w *Work) OneToken() float64 { return w.Finished - w.MultiToken }

// HealthChecks are the finished requests that asked for one token, or else had a tiny prompt.
func (w *Work) HealthChecks() float64 { return max(w.OneToken(), w.Finished-w.Prompts[TinyPrompt]) }

// Delivered counts the requests whose KV moved, to the engine or from it.
func (w *Work) Delivered() float64 { return max(w.Transferred, w.Arrived) }

// SiblingShare is the part of the finished requests that come of an n above 1.
func (w *Work) SiblingShare() float64 {
	if w.Finished <= 0 {
		return 0
	}
	return min(1, w.Siblings/w.Finished)
}
