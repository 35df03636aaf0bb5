package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestOnePagePerIncident(t *testing.T) {
	if testing.Short() {
		t.Skip("takes three minutes")
	}
	s := newStack(t, time.Second, 0)
	load := simulate.Workload{Rate: 20, MinTokens: 300, MaxTokens: 3000, Generation: 300 * time.Millisecond}
	first, second := simulate.NewLive(1, simulate.Deployment{}, load), simulate.NewLive(2, simulate.Deployment{Ranks: 2}, load)
	bystander := simulate.NewLive(3, simulate.Deployment{Push: true}, load)
	flags := []string{
		"--interval=500ms",
		s.serve(first.Prefill(), "prefill-0", "qwen"), s.serve(first.Decode(), "decode-0", "qwen"),
		s.serve(second.Prefill(), "prefill-1", "qwen"), s.serve(second.Decode(), "decode-1", "qwen"),
		s.serve(bystander.Decode(), "decode-2", "llama"),
	}
	kill := s.startKvscope(flags...)
	s.await(`count(kvscope_kv_receiving == 1) == 3`)

	setFault(simulate.ParamsNotIssued, first, second)
	testenv.Eventually(t, "the page", func() bool { return len(s.alerts()) > 0 })
	if text := s.alerts()[0].Annotations["description"]; !strings.Contains(text, "decode-0 (") || !strings.Contains(text, "decode-1 (") || !strings.Contains(text, "(params_not_issued)") {
		t.Errorf("the page does not name both engines and the cause:\n%s", text)
	}
	if link := s.alerts()[0].Annotations["dashboard_url"]; !regexp.MustCompile(`^/d/kvscope-fleet\?from=\d{13}&to=now&var-pool=qwen$`).MatchString(link) {
		t.Errorf("the page links to %s", link)
	}

	// Neither kvscope's death nor an engine's restart may end the page or send another.
	kill()
	s.await(`max_over_time(up[5s]) == 0`)
	first.Do(func(p *simulate.Pair) { p.RestartDecode() })
	s.startKvscope(flags...)
	s.await(`count(kvscope_finding{kind="transfer_stopped", severity="critical"}) == 2`)
	if got := s.alerts(); len(got) != 1 {
		t.Fatalf("the incident is not over, and the webhook has %+v", got)
	}

	setFault(simulate.None, first, second)
	testenv.Eventually(t, "the page to resolve", func() bool { return len(s.alerts()) > 1 })
	var got []string
	for _, a := range s.alerts() {
		got = append(got, fmt.Sprint(a.Status, " ", a.Labels))
	}
	const labels = "map[alertname:KVTransferStopped pool:qwen severity:critical]"
	if diff := cmp.Diff([]string{"firing " + labels, "resolved " + labels}, got); diff != "" {
		t.Errorf("the webhook's alerts (-want +got):\n%s", diff)
	}
}

// BenchmarkTimeToPage breaks many pools, each at another point between scrapes
// and evaluations, and times the webhook's call for each.
func BenchmarkTimeToPage(b *testing.B) {
	const pools, period = 30, 15 * time.Second
	var seconds []float64
	for b.Loop() {
		s := newStack(b, period, 10*time.Second)
		var pairs []*simulate.Live
		var flags []string
		for i := range pools {
			load := simulate.Workload{Rate: 1, MinTokens: 300, MaxTokens: 3000, Generation: 10 * time.Second}
			pairs = append(pairs, simulate.NewLive(uint64(i), simulate.Deployment{}, load))
			flags = append(flags, s.serve(pairs[i].Decode(), fmt.Sprint("decode-", i), fmt.Sprint(i)), s.serve(pairs[i].Prefill(), fmt.Sprint("prefill-", i), fmt.Sprint(i)))
		}
		s.startKvscope(flags...)
		s.await(fmt.Sprintf(`count(kvscope_connector_transfer_size_bytes_count > 30) == %d`, pools))

		brokenAt := map[string]time.Time{}
		for i, pair := range pairs {
			setFault(simulate.ParamsNotIssued, pair)
			brokenAt[fmt.Sprint(i)] = time.Now()
			time.Sleep(period / pools)
		}
		testenv.Eventually(b, "all pages", func() bool { return len(s.alerts()) == pools })
		for _, a := range s.alerts() {
			seconds = append(seconds, a.at.Sub(brokenAt[a.Labels["pool"]]).Seconds())
		}
	}
	slices.Sort(seconds)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(seconds[len(seconds)/2], "median-s")
	b.ReportMetric(seconds[len(seconds)-1], "worst-s")
}
