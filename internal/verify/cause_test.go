package verify_test

import (
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kvscope/kvscope/internal/verify"
	vt "github.com/kvscope/kvscope/internal/verify/verifytest"
)

var loadRuns = flag.Int("load-runs", 1, "how many runs each fault gets under each load")

func TestCauseAmongOtherRequestsIsNeverWrongAndSeldomHidden(t *testing.T) {
	t.Parallel()
	// Chance hides a cause now and then, so only the share over all loads is judged.
	var runs, hidden atomic.Int64
	t.Cleanup(func() {
		if hidden.Load() > 2+runs.Load()/10 {
			t.Errorf("the cause was not named in %d of %d runs", hidden.Load(), runs.Load())
		}
	})
	for name, c := range map[string]struct {
		vt.Load
		maxLen int
		// mayHide is set where prefill is seldom at rest, and no size of prompt stands out.
		mayHide bool
	}{
		"healthy":                 {vt.Load{Rate: 0.3, LongestPrompt: 1500}, 2048, false},
		"faulty":                  {vt.Load{Rate: 0.3, LongestPrompt: 1500, Faulty: true}, 2048, false},
		"busy, room for longer":   {vt.Load{Rate: 1, LongestPrompt: 1900}, 8192, false},
		"busy":                    {vt.Load{Rate: 0.7, LongestPrompt: 1500}, 2048, true},
		"crowded":                 {vt.Load{Rate: 3, LongestPrompt: 1900}, 2048, true},
		"crowded, and all faulty": {vt.Load{Rate: 3, LongestPrompt: 1900, Faulty: true}, 2048, true},
	} {
		for fault, cause := range map[vt.Fault]string{vt.RouterDrops: "params_not_forwarded", vt.RouterBypasses: "prefill_bypassed", vt.RouterNoFlag: "params_not_issued"} {
			t.Run(fmt.Sprint(name, "/", fault), func(t *testing.T) {
				t.Parallel()
				named := 0
				for seed := range uint64(*loadRuns) {
					load := c.Load
					load.Seed = seed
					result, err := verify.Run(t.Context(), options(vt.Start(t, vt.Config{Fault: fault, Traffic: vt.Poisson, Load: load, MaxLen: c.maxLen})))
					if err != nil || result.Verdict() == passed {
						t.Fatalf("seed %d: got %+v, %v", seed, result, err)
					}
					for _, f := range result.Findings {
						if string(f.Cause) == cause {
							named++
						} else if f.Cause != "undetermined" {
							t.Errorf("seed %d: got the cause %s: %q", seed, f.Cause, f.Evidence)
						}
					}
				}
				t.Logf("named in %d of %d runs", named, *loadRuns)
				if !c.mayHide {
					runs.Add(int64(*loadRuns))
					hidden.Add(int64(*loadRuns - named))
				}
			})
		}
	}
}

// A prefill that is busy with others once passed for one that holds the request's blocks.
func TestBusyPrefillIsNotTakenToHoldTheBlocks(t *testing.T) {
	t.Parallel()
	d := vt.Start(t, vt.Config{Fault: vt.RouterNoFlag, Traffic: vt.Poisson, Load: vt.Load{Rate: 3, LongestPrompt: 900, Faulty: true}})
	expect(t, options(d), "[router] transfer_stopped/params_not_issued", "[router] transfer_stopped/undetermined")
}

func TestAGivenLengthOfPromptIsKept(t *testing.T) {
	t.Parallel()
	for tokens, grows := range map[int]bool{0: true, 1100: false} {
		var log strings.Builder
		o := options(vt.Start(t, vt.Config{Fault: vt.RouterDrops, Traffic: vt.Poisson, Load: vt.Load{Rate: 2, LongestPrompt: 1900}}))
		o.PromptTokens, o.Progress = tokens, &log
		if _, err := verify.Run(t.Context(), o); err != nil || strings.Contains(log.String(), "about 2100 tokens") != grows {
			t.Errorf("with --prompt-tokens %d: %v\n%s", tokens, err, &log)
		}
	}
}
