// Package verify sends real requests through a prefill/decode deployment, and
// proves from the engines' metrics that their KV moved.
package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/prometheus/common/config"

	"github.com/kvscope/kvscope/internal/model"
)

// Options say what to verify, and how patiently.
type Options struct {
	Endpoint        string
	Decode, Prefill []string
	// Key goes to the endpoint. An engine that asks for a key gets EngineKey, or else Key.
	Key, EngineKey string
	TLS            config.TLSConfig
	// Model, API and PromptTokens are found out where they are zero.
	Model        string
	API          API
	PromptTokens int
	// Timeout bounds one request, and Settle the wait for metrics to show it.
	Timeout, Settle time.Duration
	// Node replaces a loopback host in the engines' names.
	Node     string
	Progress io.Writer

	// expiry, in tests, says when Timeout has passed for a request that the metrics follow.
	expiry <-chan time.Time
}

// attempts is how often a check is tried when other traffic hides its outcome.
const attempts = 5

// run is the state of one verification.
type run struct {
	Options
	router            *server
	decodes, prefills []*server
	apis              []API
	markers           markers
	held              heldBlocks
	// longestPrompt is how far PromptTokens may grow; zero if the user gave it.
	longestPrompt int
	// promptsOfSize counts the prompts made since PromptTokens last changed.
	promptsOfSize float64
	// shows says which engine and connector the metrics show.
	shows model.Circumstances
	// plain is set once the router has refused vLLM's own request fields.
	plain  bool
	result Result
}

// Run verifies the deployment. An error means that it could not begin or go on.
func Run(ctx context.Context, options Options) (*Result, error) {
	r := &run{Options: options}
	if err := r.connect(); err != nil {
		return nil, err
	}
	err := r.check(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, errors.New("interrupted before there was a verdict")
	case err != nil && len(r.result.Findings) == 0:
		return nil, err
	case err != nil:
		r.doubt("The checks ended early: %v.", err)
	}
	model.SortFindings(r.result.Findings)
	return &r.result, nil
}

func (r *run) check(ctx context.Context) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	if r.paired() {
		return r.checkLegs(ctx)
	}
	// The control comes first, since it pins no blocks if the metrics prove useless.
	if err := r.checkControls(ctx); err != nil || len(r.result.Doubts) > 0 {
		return err
	}
	routed, err := r.sendRouted(ctx, r.follow)
	if err != nil {
		r.blameRouted(routed, false)
		return err
	}
	if !r.overNIXL() {
		r.blameRouted(routed, false)
		r.note("Decode's connector needs more than the engines' HTTP ports to be driven by hand, so only the router was checked.")
		return r.checkRoutedOutput(ctx, r.pairs())
	}
	sound, err := r.checkPairs(ctx, count(routed, isFaulty) > 0)
	r.blameRouted(routed, len(sound) > 0 && len(sound) == len(r.pairs()))
	if err != nil {
		return err
	}
	// These requests are not followed in the metrics, so they come last.
	return r.checkOutputs(ctx, sound)
}

// paired reports whether the router sends each request to prefill and to decode at once.
func (r *run) paired() bool { return r.shows.Has(model.RunsSGLang) }

func (r *run) overNIXL() bool { return r.shows&(model.UsesMooncake|model.UsesOtherConnector) == 0 }

func (r *run) say(format string, args ...any) {
	fmt.Fprintf(r.Progress, format+"\n", args...)
}
