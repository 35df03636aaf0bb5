package verify

import (
	"math/rand/v2"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// defaultPromptTokens is above routers' thresholds, and just inside a histogram bucket.
	defaultPromptTokens = 1100
	// shortPromptTokens is the least that is chosen unasked: routers skip prefill for less.
	shortPromptTokens = 300
	// These bound --prompt-tokens: a few blocks, and a request of about a megabyte.
	minPromptTokens = 64
	maxPromptTokens = 200_000
	// headroom is for the chat template, the jitter and the answer.
	headroom = 200
)

// longerPrompts are just inside the next buckets.
var longerPrompts = []int{2100, 5100}

// words are one token each in common vocabularies.
var words = strings.Fields(`time year people way day man thing woman life child world school state family student group
	country problem hand part place case week company system program question work night point home water room mother area
	money story fact month book eye job word business issue side kind head house service friend father power hour game line
	end member law car city name team minute idea body back face level office door health person art war history party result
	change morning reason girl moment air teacher force foot boy age policy music market sense plan class field road`)

// newPrompt returns a list that breaks off while repeating itself. A model goes on
// with confidence, so rounding seldom changes its answer, and it needs the KV to do so.
func (r *run) newPrompt() string {
	r.promptsOfSize++
	// cue words begin the repetition. The jitter gives each prompt a length of its own, by which the counters show it.
	const cue, jitter = 8, 32
	list := make([]string, r.PromptTokens-cue+rand.IntN(jitter))
	for i := range list {
		list[i] = words[rand.IntN(len(words))]
	}
	return strings.Join(list, " ") + "\nAgain: " + strings.Join(list[:cue], " ")
}

// standsOut reports whether the decodes have served no other client a prompt of the trial's size since the run began.
func (r *run) standsOut(t *trial) bool {
	served, known := window{r.markers.start, t.after}.inBucket(model.PromptSizes, t.size(), enginesOf(r.decodes)...)
	return known && served <= r.promptsOfSize
}

// lengthenPrompts moves on to a size that other clients do not use, if the trial's is in use and there is one.
func (r *run) lengthenPrompts(t *trial) {
	if r.standsOut(t) {
		return
	}
	for _, tokens := range longerPrompts {
		served, known := window{r.markers.start, t.after}.inBucket(model.PromptSizes, float64(tokens), enginesOf(r.decodes)...)
		if known && served == 0 && tokens > r.PromptTokens && tokens <= r.longestPrompt {
			r.say("Other clients send prompts of this size, so the next have about %d tokens.", tokens)
			r.PromptTokens, r.promptsOfSize = tokens, 0
			return
		}
	}
}
