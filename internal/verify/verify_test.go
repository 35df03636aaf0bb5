package verify_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/verify"
	vt "github.com/kvscope/kvscope/internal/verify/verifytest"
)

// options settle at once: the stand-in lags by scrapes, not by time.
func options(d *vt.Deployment) verify.Options {
	o := verify.Options{Endpoint: d.Router.URL, Decode: d.Decode, Prefill: d.Prefill, Timeout: time.Minute, Settle: time.Nanosecond, Progress: io.Discard}
	if d.Fault == vt.TransferHangs {
		o.ExpireOn(d.Hung)
	}
	return o
}

// expect runs verify, and wants one of the outcomes, written as "verdict [hops] kind/cause…".
func expect(t *testing.T, o verify.Options, want ...string) *verify.Result {
	t.Helper()
	var log strings.Builder
	o.Progress = &log
	result, err := verify.Run(t.Context(), o)
	if err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	got := result.Verdict()
	if len(result.Findings) > 0 {
		var faults []string
		for _, f := range result.Findings {
			faults = append(faults, fmt.Sprintf("%s/%s", f.Kind, f.Cause))
			if f.Remedy == "" || len(f.Evidence) == 0 {
				t.Errorf("%s/%s lacks a remedy or evidence", f.Kind, f.Cause)
			}
		}
		got = fmt.Sprint(result.Hops, " ", strings.Join(slices.Compact(faults), " "))
	}
	if !slices.Contains(want, got) {
		result.Print(&log)
		t.Errorf("got %q, want %q\n%s", got, want, &log)
	}
	return result
}

const (
	passed       = verify.Passed
	inconclusive = verify.Inconclusive
	noParams     = "[prefill] transfer_stopped/params_not_issued"
	dropped      = "[router] transfer_stopped/params_not_forwarded"
	bypassed     = "[router] transfer_stopped/prefill_bypassed"
	handshake    = "[handshake] handshake_failed/undetermined"
	transfer     = "[transfer] transfer_failed/undetermined"
	eitherStep   = "[] transfer_failed/undetermined"
	hung         = "[transfer] transfer_failed/transfer_hung"
	corrupt      = "[transfer] transfer_failed/kv_corrupt"
	stranded     = "[prefill] blocks_stranded/undetermined"
	stopped      = "[] transfer_stopped/undetermined"
)

// each runs the test on an idle deployment, and under the kinds of traffic.
func each(t *testing.T, name string, c vt.Config, traffic []vt.Traffic, test func(*testing.T, *vt.Deployment)) {
	for _, c.Traffic = range append([]vt.Traffic{""}, traffic...) {
		c := c
		t.Run(name+"/"+string(c.Traffic), func(t *testing.T) {
			t.Parallel()
			test(t, vt.Start(t, c))
		})
	}
}

func TestHealthyDeploymentsPassAndKeepNoBlocks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]vt.Config{
		"pull": {}, "push": {Push: true}, "fresh": {Fresh: true}, "fresh push": {Fresh: true, Push: true},
		"tp": {TP: 4}, "dp": {DP: 2}, "replicas": {Prefills: 2, Decodes: 3}, "computes one token": {Version: 17},
		"no by-source": {Version: 11}, "noisy GPU": {Noise: 3}, "strict router": {Strict: true}, "no chat": {NoChat: true},
	} {
		traffic := []vt.Traffic{vt.Routed}
		if name == "pull" || name == "push" {
			traffic = append(traffic, vt.Offload)
		}
		each(t, name, c, traffic, func(t *testing.T, d *vt.Deployment) {
			want := []string{passed}
			if d.Version == 11 && d.Traffic != "" {
				// Without a count of expiries, a busy prefill's release cannot always be told.
				want = append(want, inconclusive)
			}
			expect(t, options(d), want...)
			if d.Pinned() > 0 {
				t.Errorf("%d requests stay pinned", d.Pinned())
			}
		})
	}
}

func TestPromptShrinksToFitTheModel(t *testing.T) {
	t.Parallel()
	expect(t, options(vt.Start(t, vt.Config{MaxLen: 1024})), passed)
}

func TestEachBrokenHopIsNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name string
		vt.Config
		idle, busy string
	}{
		{"", vt.Config{Fault: vt.NoParams}, noParams, noParams},
		{"push", vt.Config{Fault: vt.NoParams, Push: true}, noParams, noParams},
		{"", vt.Config{Fault: vt.RouterDrops}, dropped, dropped},
		{"0.17", vt.Config{Fault: vt.RouterDrops, Version: 17}, dropped, dropped},
		{"0.11", vt.Config{Fault: vt.RouterDrops, Version: 11}, dropped, dropped},
		{"", vt.Config{Fault: vt.RouterBypasses}, bypassed, bypassed},
		{"", vt.Config{Fault: vt.RouterNoFlag}, "[router] transfer_stopped/params_not_issued", "[router] transfer_stopped/params_not_issued"},
		{"", vt.Config{Fault: vt.RouterDropsChat}, "[router] transfer_partial/params_not_forwarded", "[router] transfer_partial/params_not_forwarded"},
		// Its idle prefill still shows the blocks of the request before.
		{"0.17", vt.Config{Fault: vt.RouterDropsChat, Version: 17}, "[router] transfer_partial/params_not_forwarded", "[router] transfer_partial/params_not_forwarded"},
		{"", vt.Config{Fault: vt.RouterMangles}, "[router] transfer_failed/kv_corrupt", "[router] transfer_failed/kv_corrupt"},
		{"fresh", vt.Config{Fault: vt.Handshake, Fresh: true}, handshake, handshake},
		{"fresh, recompute", vt.Config{Fault: vt.Handshake, Fresh: true, Recompute: true}, handshake, handshake},
		{"new peer", vt.Config{Fault: vt.Handshake, TP: 2}, handshake, eitherStep},
		{"new peer, recompute", vt.Config{Fault: vt.Handshake, Recompute: true}, eitherStep, eitherStep},
		{"0.17", vt.Config{Fault: vt.Handshake, Version: 17}, handshake, handshake},
		{"0.17, recompute", vt.Config{Fault: vt.Handshake, Version: 17, Recompute: true}, handshake, "[transfer] transfer_stopped/undetermined"},
		{"", vt.Config{Fault: vt.TransferFails}, transfer, transfer},
		{"fresh", vt.Config{Fault: vt.TransferFails, Fresh: true}, transfer, transfer},
		{"push", vt.Config{Fault: vt.TransferFails, Push: true}, transfer, transfer},
		{"recompute", vt.Config{Fault: vt.TransferFails, Recompute: true}, eitherStep, eitherStep},
		{"", vt.Config{Fault: vt.LinkDown}, transfer, transfer},
		{"", vt.Config{Fault: vt.TransferMasked}, eitherStep, eitherStep},
		{"", vt.Config{Fault: vt.TransferHangs}, hung, hung},
		{"", vt.Config{Fault: vt.Corrupt}, corrupt, corrupt},
		{"noisy GPU", vt.Config{Fault: vt.Corrupt, Noise: 4}, corrupt, corrupt},
		{"", vt.Config{Fault: vt.NotReleased}, stranded, "[] blocks_stranded/undetermined"},
		{"0.17", vt.Config{Fault: vt.NotReleased, Version: 17}, stranded, "[] blocks_stranded/undetermined"},
		{"", vt.Config{Fault: vt.SharedStore}, "[transfer] transfer_stopped/undetermined", "[transfer] transfer_stopped/undetermined"},
		{"", vt.Config{Fault: vt.NoConnector}, "[transfer] misconfigured/connector_missing", "[transfer] misconfigured/connector_missing"},
	} {
		each(t, string(c.Fault)+" "+c.name, c.Config, []vt.Traffic{vt.Routed}, func(t *testing.T, d *vt.Deployment) {
			if d.Traffic == "" {
				expect(t, options(d), c.idle)
			} else {
				expect(t, options(d), c.busy)
			}
		})
	}
}

func TestOtherTrafficNeverGivesTheWrongVerdict(t *testing.T) {
	t.Parallel()
	for _, traffic := range []vt.Traffic{vt.Spared, vt.Direct, vt.Mimic} {
		for fault, right := range map[vt.Fault][]string{
			"":                {passed},
			vt.RouterDrops:    {dropped, stopped, "[router] transfer_stopped/undetermined"},
			vt.RouterBypasses: {bypassed, "[router] transfer_stopped/undetermined"},
			vt.TransferMasked: {eitherStep},
		} {
			for _, lag := range map[vt.Traffic][]int{vt.Spared: {2}, vt.Direct: {0}, vt.Mimic: {0, 2}}[traffic] {
				t.Run(fmt.Sprint(traffic, "/", fault, "/", lag), func(t *testing.T) {
					t.Parallel()
					expect(t, options(vt.Start(t, vt.Config{Fault: fault, Traffic: traffic, Lag: lag})), append(slices.Clone(right), inconclusive)...)
				})
			}
		}
	}
}

// On real vLLM, healthy requests of other clients once passed for a bypassed one.
func TestBypassIsNamedAmongHealthyRequests(t *testing.T) {
	t.Parallel()
	expect(t, options(vt.Start(t, vt.Config{Fault: vt.RouterBypasses, Traffic: vt.Spared})), bypassed)
}

// On real vLLM, the tokens promised to them once looked like a failed handshake.
func TestDropIsNamedAmongWaitingRequests(t *testing.T) {
	t.Parallel()
	expect(t, options(vt.Start(t, vt.Config{Fault: vt.RouterDrops, Traffic: vt.Waiting})), dropped)
}

func TestOffloadHitsDoNotHideAStop(t *testing.T) {
	t.Parallel()
	c := vt.Config{Fault: vt.NoParams, Traffic: vt.Offload, Fresh: true}
	expect(t, options(vt.Start(t, c)), noParams)
	o := options(vt.Start(t, c))
	o.Prefill = nil
	expect(t, o, stopped)
}

func TestLaggingMetricsDoNotChangeTheVerdict(t *testing.T) {
	t.Parallel()
	for fault, want := range map[vt.Fault]string{"": passed, vt.RouterDrops: dropped, vt.RouterBypasses: bypassed, vt.NotReleased: stranded, vt.TransferFails: transfer} {
		each(t, string(fault), vt.Config{Fault: fault, Lag: 3}, nil, func(t *testing.T, d *vt.Deployment) { expect(t, options(d), want) })
	}
	each(t, "push", vt.Config{Push: true, Lag: 3}, []vt.Traffic{vt.Routed}, func(t *testing.T, d *vt.Deployment) { expect(t, options(d), passed) })
	each(t, "frozen", vt.Config{Lag: 1000}, nil, func(t *testing.T, d *vt.Deployment) { expect(t, options(d), inconclusive) })
}

func TestWithoutPrefillOnlyWhatDecodeShowsIsJudged(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		vt.Config
		want string
	}{
		"healthy":       {vt.Config{Decodes: 2}, passed},
		"push":          {vt.Config{Push: true}, inconclusive},
		"shared store":  {vt.Config{Fault: vt.SharedStore, Fresh: true}, inconclusive},
		"dropped":       {vt.Config{Fault: vt.RouterDrops}, stopped},
		"handshake":     {vt.Config{Fault: vt.Handshake, Fresh: true}, handshake},
		"router down":   {vt.Config{Fault: vt.RouterDown}, inconclusive},
		"sticky router": {vt.Config{Decodes: 2, Sticky: true}, inconclusive},
	} {
		each(t, name, c.Config, []vt.Traffic{vt.Routed}, func(t *testing.T, d *vt.Deployment) {
			o := options(d)
			o.Prefill = nil
			expect(t, o, c.want)
		})
	}
}

func TestOnlyTheBrokenEngineOfSeveralIsBlamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		vt.Config
		want, suffix string
	}{
		"sidecar": {vt.Config{Fault: vt.RouterDrops, Decodes: 3}, dropped, ""},
		"corrupt": {vt.Config{Fault: vt.Corrupt, Decodes: 2}, corrupt, ""},
		"rank":    {vt.Config{Fault: vt.Handshake, DP: 2, Sticky: true, Fresh: true}, handshake, "/dp1"},
	} {
		c.OnlyLast = true
		each(t, name, c.Config, nil, func(t *testing.T, d *vt.Deployment) {
			findings := expect(t, options(d), c.want).Findings
			if want := strings.TrimPrefix(d.Decode[len(d.Decode)-1], "http://") + c.suffix; len(findings) != 1 || findings[0].Engine != want {
				t.Errorf("got %v, want one finding on %s", findings, want)
			}
		})
	}
}

func TestFailedTransfersAreTheRoutersOnlyIfNothingElseExplainsThem(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		vt.Config
		want string
	}{
		"every routed one": {vt.Config{OnlyFetches: []int{1, 2, 3}}, "[router] transfer_failed/undetermined"},
		"now and then":     {vt.Config{OnlyFetches: []int{2, 4, 5}}, eitherStep},
		"pairs not tried":  {vt.Config{OnlyFetches: []int{1, 2, 3}, Prefills: 6, Decodes: 3}, eitherStep},
	} {
		c.Fault = vt.TransferFails
		each(t, name, c.Config, nil, func(t *testing.T, d *vt.Deployment) { expect(t, options(d), c.want) })
	}
}

func TestWhatCannotBeSeenDoesNotPass(t *testing.T) {
	t.Parallel()
	each(t, "unlisted replica", vt.Config{Decodes: 2}, []vt.Traffic{vt.Routed}, func(t *testing.T, d *vt.Deployment) {
		o := options(d)
		o.Decode = o.Decode[:1]
		expect(t, o, inconclusive)
	})
	each(t, "another deployment's router", vt.Config{}, []vt.Traffic{vt.Routed, vt.Mimic}, func(t *testing.T, d *vt.Deployment) {
		o := options(d)
		o.Endpoint = vt.Start(t, vt.Config{}).Router.URL
		expect(t, o, inconclusive)
	})
	each(t, "random model", vt.Config{Random: true}, nil, func(t *testing.T, d *vt.Deployment) { expect(t, options(d), inconclusive) })
}

func TestControlIsProvedOnlyIfEveryDecodePassesIt(t *testing.T) {
	t.Parallel()
	o := options(vt.Start(t, vt.Config{}))
	o.Decode = append(o.Decode, vt.Start(t, vt.Config{Lag: 1000}).Decode...)
	if proofs := expect(t, o, inconclusive).Proofs; len(proofs) > 0 {
		t.Errorf("got %q", proofs)
	}
}

func TestDecodeThatDiesCountsAsAFailedHandshake(t *testing.T) {
	t.Parallel()
	expect(t, options(vt.Start(t, vt.Config{Fault: vt.HandshakeKills, Version: 17})), handshake)
}

func TestInterruptLeavesNoBlocksPinned(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	holds := 0
	d := vt.Start(t, vt.Config{OnHold: func() {
		// The fifth is the first that verify hands over itself.
		holds++
		if holds == 5 {
			cancel()
		}
	}})
	if _, err := verify.Run(ctx, options(d)); err == nil || d.Pinned() > 0 {
		t.Errorf("got %v, and %d requests pinned", err, d.Pinned())
	}
}

// behind puts a proxy before the address. It passes on the requests for which pass, given the body, is true.
func behind(t *testing.T, address string, pass func(r *http.Request, body string) bool) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: strings.TrimPrefix(address, "http://")})
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if pass(r, string(body)) {
			proxy.ServeHTTP(w, r)
		}
	})
}

func TestTimeoutEndsTheWait(t *testing.T) {
	t.Parallel()
	o := options(vt.Start(t, vt.Config{}))
	o.Timeout, o.Decode = time.Millisecond, []string{behind(t, o.Decode[0], func(r *http.Request, _ string) bool {
		if r.Method == http.MethodPost {
			<-r.Context().Done()
		}
		return r.Method != http.MethodPost
	})}
	if _, err := verify.Run(t.Context(), o); !strings.Contains(fmt.Sprint(err), "no reply within --timeout") {
		t.Errorf("got %v", err)
	}
}

func TestInterruptLetsTheRouterFinishAnOutputCheck(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := options(vt.Start(t, vt.Config{}))
	answered := make(chan bool, 1)
	o.Endpoint = behind(t, o.Endpoint, func(r *http.Request, body string) bool {
		if strings.Contains(body, `"max_tokens":24`) {
			cancel()
			select {
			case <-r.Context().Done():
				answered <- false
			case <-time.After(200 * time.Millisecond):
				answered <- true
			}
		}
		return true
	})
	if _, err := verify.Run(ctx, o); ctx.Err() == nil || !<-answered {
		t.Errorf("got %v, and the router's request was not seen through", err)
	}
}
