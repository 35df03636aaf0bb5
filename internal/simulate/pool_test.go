package simulate

import (
	"bytes"
	"testing"
	"time"
)

var plain = Workload{Rate: 20, MinTokens: 100, MaxTokens: 4000, Generation: 2 * time.Second}

func newQuad(deployment Deployment, workload Workload) *Pool {
	p := NewPool(1, time.Unix(1e9, 0), deployment, workload)
	for range 2 {
		p.AddPrefill()
		p.AddDecode()
	}
	return p
}

// settle lets every request end, and every lease run out.
func settle(p *Pool) {
	p.Workload.Rate = 0
	p.Advance(10 * time.Minute)
}

func sum(side []*Engine, of func(*Engine) float64) (total float64) {
	for _, engine := range side {
		total += of(engine)
	}
	return total
}

func ended(e *Engine) float64     { return e.MaxTokens.Count }
func parents(e *Engine) float64   { return e.Samples.Count }
func transfers(e *Engine) float64 { return e.TransferBytes.Count }
func expiries(e *Engine) float64  { return e.Expired }

func TestEveryGaugeReturnsToZero(t *testing.T) {
	for fault := None; fault <= OverTCP; fault++ {
		p := newQuad(Deployment{Offload: true, OffloadFirst: true, Recompute: fault%2 == 1, Inspectable: true}, Workload{
			Rate: 20, Chat: true, MedianTokens: 300, Spread: 1, SkipBelow: 256, SkipByUncached: true, PrefillFromLoad: 3,
			CancelShare: 0.1, HangUpShare: 0.1, OffloadShare: 0.2, ParallelShare: 0.2, Samples: 4, PrefillKeepsN: true,
			ComputeSpeed: 5000, Queue: time.Second, QueueBeforeRead: true, Generation: time.Second, HealthEvery: time.Second,
		})
		p.SetFault(fault, 0.5)
		p.SendVeryLong(p.Prefills[0], p.Decodes[0], 100_000, 30*time.Second)
		p.CallDirectly(p.Decodes[1], 10, 1000, time.Second)
		p.Advance(time.Minute)
		settle(p)
		p.eachEngine(func(e *Engine) {
			if !e.Idle() || e.CacheUsage() != 0 || e.Deferred != 0 || e.generating != 0 || len(e.held) != 0 {
				t.Errorf("fault %d leaves %+v", fault, e)
			}
		})
	}
}

func TestSiblingsAndRanksAreCountedAsVLLMDoes(t *testing.T) {
	for _, keepsN := range []bool{false, true} {
		load := plain
		load.ParallelShare, load.Samples, load.PrefillKeepsN = 0.3, 4, keepsN
		p := newQuad(Deployment{Ranks: 2, PrefillRanks: 4}, load)
		p.Advance(time.Minute)
		settle(p)
		requests, siblings := sum(p.Decodes, parents), sum(p.Decodes, ended)
		offered := requests
		if keepsN {
			offered = siblings
		}
		got := [...]float64{sum(p.Prefills, parents), sum(p.Prefills, ended), sum(p.Decodes, transfers), sum(p.Prefills, expiries)}
		if want := [...]float64{requests, offered, 4 * siblings, 4 * (offered - requests)}; got != want || siblings == requests {
			t.Errorf("keeping n %t: parents, offers, transfers and expiries are %v, want %v", keepsN, got, want)
		}
	}
}

func TestFaultStaysWithItsPair(t *testing.T) {
	p := newQuad(Deployment{}, plain)
	p.SetFaultOn(TransferFails, 1, "prefill-1", "decode-0")
	p.Advance(time.Minute)
	settle(p)
	if failed := p.Decodes[0].FailedTransfers; failed == 0 || failed != p.Prefills[1].Expired || p.Decodes[1].FailedTransfers+p.Prefills[0].Expired > 0 {
		t.Errorf("%v transfers failed on the first decode, and %v requests expired on the second prefill", failed, p.Prefills[1].Expired)
	}
}

func TestHungDecodeFreezesAndItsRequestsExpire(t *testing.T) {
	p := newQuad(Deployment{}, plain)
	decode := p.Decodes[0]
	decode.Hang()
	p.Advance(10 * time.Second)
	before := decode.Page()
	p.Advance(time.Minute)
	if !bytes.Equal(before, decode.Page()) || decode.Running == 0 || sum(p.Prefills, expiries) == 0 {
		t.Errorf("%v requests expired, and the hung decode's page is:\n%s", sum(p.Prefills, expiries), decode.Page())
	}
}

func TestVeryLongPromptMovesOnlyTheCache(t *testing.T) {
	p := newQuad(Deployment{}, plain)
	prefill := p.Prefills[0]
	p.SendVeryLong(prefill, p.Decodes[0], 100_000, 100*time.Second)
	for range 18 {
		before := prefill.CacheUsage()
		p.Advance(5 * time.Second)
		if prefill.CacheUsage() <= before || prefill.GenerationTokens > 0 || prefill.Running != 1 {
			t.Fatalf("at %s: %+v", p.Now(), prefill)
		}
	}
}

func BenchmarkThousandChatTurns(b *testing.B) {
	p := newQuad(Deployment{}, Workload{Rate: 1000, Chat: true, MedianTokens: 300, Spread: 1, Generation: 5 * time.Second})
	for b.Loop() {
		p.Advance(time.Second)
	}
}
