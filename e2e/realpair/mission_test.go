package realpair

import (
	"slices"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/testenv"
)

// pace leaves the leaked blocks of one lease well within a small cache.
const pace = 500 * time.Millisecond

func (e exporter) mustSend(count int, then hop) {
	for range count {
		if err := e.send(then); err != nil {
			e.Fatal(err)
		}
	}
}

// sendUntil keeps the traffic going. It ignores errors, which some faults cause.
func (e exporter) sendUntil(what string, then hop, done func() bool) {
	testenv.Eventually(e, what, func() bool {
		_ = e.send(then)
		time.Sleep(pace)
		return done()
	})
}

// wantOnly breaks the router until blocks have expired for a while, which is when a second finding would come.
func (e exporter) wantOnly(want string, then hop) {
	expired := func() float64 { return sum(get(e, e.prefill+"/metrics"), "vllm:nixl_num_kv_expired_reqs_total") }
	before, began, raised := expired(), time.Now(), false
	e.sendUntil(want, then, func() bool {
		got := e.findings()
		if len(got) > 1 {
			e.Fatalf("one fault has several findings: %q", got)
		}
		if !raised && slices.Contains(got, want) {
			raised = true
			e.Logf("%s after %.0f s", want, time.Since(began).Seconds())
		}
		return expired()-before >= 60 && slices.Equal(got, []string{want})
	})
}

func (e exporter) wantRecovery() {
	e.sendUntil("every finding to clear", forward, func() bool {
		return len(values(e.page(), "kvscope_finding", `kind="blocks_stranded"`))+len(e.findings()) == 0
	})
}

func TestPair(t *testing.T) {
	r := newRouter(t)
	e := watch(t, testenv.Kvscope(t), r)
	if !e.hashesMatch() {
		t.Skip("the two engines do not fit; TestMismatchedPair is for them")
	}

	t.Run("traced bytes are vLLM's own", func(t *testing.T) {
		e := e.in(t)
		reported := func() (bytes, transfers float64) {
			page := get(t, r.prefill+"/metrics") + get(t, r.decode+"/metrics")
			return sum(page, "vllm:nixl_bytes_transferred_sum"), sum(page, "vllm:nixl_bytes_transferred_count")
		}
		bytesBefore, transfersBefore := reported()
		const requests = 100
		e.mustSend(requests, forward)
		testenv.Eventually(t, "the counts to be equal", func() bool {
			page := e.page()
			bytes, transfers := reported()
			return transfers-transfersBefore >= requests && sum(page, "kvscope_nixl_transfers_total") == transfers-transfersBefore &&
				sum(page, "kvscope_nixl_transfer_bytes_total") == bytes-bytesBefore
		})
		t.Logf("%.0f bytes in %.0f transfers", sum(e.page(), "kvscope_nixl_transfer_bytes_total"), sum(e.page(), "kvscope_nixl_transfers_total"))
		if got := e.findings(); got != nil {
			t.Errorf("a healthy pair has %q", got)
		}
	})
	t.Run("each rank holds what was abandoned, until it expires", func(t *testing.T) {
		e := e.in(t)
		e.mustSend(5, abandon)
		for _, want := range []float64{5, 0} {
			testenv.Eventually(t, "the entries to be counted", func() bool {
				return slices.Equal(slices.Compact(values(e.page(), "kvscope_reqs_to_send", label(r.prefill))), []float64{want})
			})
		}
	})
	for _, fault := range []struct {
		name, finding string
		then          hop
	}{
		{"dropped parameters", "decode transfer_stopped/params_not_forwarded", dropParams},
		{"stranded requests", "prefill blocks_stranded/never_claimed", abandon},
	} {
		t.Run(fault.name, func(t *testing.T) {
			e := e.in(t)
			e.wantOnly(fault.finding, fault.then)
			e.wantRecovery()
		})
	}
}

func TestMismatchedPair(t *testing.T) {
	r := newRouter(t)
	e := watch(t, testenv.Kvscope(t), r)
	if e.hashesMatch() {
		t.Skip("needs a decode that does not fit its prefill, such as one with another --dtype")
	}
	if got, want := e.findings(), []string{"decode misconfigured/hashed_settings_differ"}; !slices.Equal(got, want) {
		t.Errorf("before any traffic: got %q, want %q", got, want)
	}
	e.wantOnly("decode handshake_failed/compat_hash_mismatch", forward)
}
