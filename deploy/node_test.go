package deploy

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/simulate"
)

func TestNode(t *testing.T) {
	images := os.Getenv("KVSCOPE_NODE")
	if images == "" {
		t.Skip("needs a node of its own: run make test-node")
	}
	c := startNode(t, images)
	labelNode(t, "nvidia.com/gpu.present=true")
	installStandIn(t)
	namespace(t, "llm", "privileged")
	c.await("get", "--namespace=llm", "serviceaccount/default")
	for n := range strings.FieldsSeq(os.Getenv("KVSCOPE_LEVELS")) {
		t.Run("level "+n, func(t *testing.T) { testLevel(t, n) })
	}
	t.Run("TLS and a password", testAuthentication)
	t.Run("helm test", testVerify)
	t.Run("the README's command under the GPU Operator", testGPUOperator)
	t.Run("plain manifest", testPlainManifest)
}

func testLevel(t *testing.T, n string) {
	pair := simulate.NewLive(1, simulate.Deployment{}, simulate.Workload{Rate: 10, MinTokens: 300, MaxTokens: 3000, Generation: 300 * time.Millisecond})
	// One engine is there before kvscope, and one comes after it.
	prefill := startStandIn(t, "prefill", pair.Prefill())
	values, standard := []string{level(n)}, "privileged"
	if n == "1" {
		values, standard = append(values, "--set=access.namespaces={llm}"), "restricted"
	}
	namespace(t, "kvscope", standard)
	r := install(t, values...)
	r.startPrometheus()
	decode := startStandIn(t, "decode", pair.Decode())

	r.shows(fmt.Sprintf(`kvscope_build_info{version=%q}`, os.Getenv("VERSION")))
	r.shows(`kvscope_engine_info{engine="llm/prefill-0", role="prefill"} and on (engine) kvscope_engine_pod_info{engine_namespace="llm", engine_pod="prefill-0"}`)
	r.shows(`kvscope_engine_info{engine="llm/decode-0", role="decode"} and on (engine) kvscope_engine_pod_info{engine_namespace="llm", engine_pod="decode-0"}`)
	r.shows(`count(kvscope_engine_info) == 2 and count(count by (pool) (kvscope_engine_info)) == 1`)

	r.shows(`kvscope_kv_receiving{engine="llm/decode-0"} == 1`)
	r.shows(`absent(kvscope_finding{severity!="info"})`)
	pair.Do(func(p *simulate.Pair) { p.SetFault(simulate.ParamsNotIssued, 1) })
	r.shows(`ALERTS{alertname="KVTransferStopped", alertstate="firing"}`)
	pair.Do(func(p *simulate.Pair) { p.SetFault(simulate.None, 0) })
	r.shows(`absent(kvscope_finding{kind="transfer_stopped"})`)
	r.shows(`ALERTS{alertname="KVScopeTestPage", alertstate="firing"}`)

	if n == "1" {
		r.shows(`absent(kvscope_source_up{source=~"connector|logs|ebpf"} == 1)`)
	} else {
		seesInside(r, prefill, decode)
	}
	if n == "3" {
		r.shows(`kvscope_source_up{engine="llm/decode-0", source="ebpf"} == 1`)
		decode.read("prefill-0", 250)
		r.shows(`kvscope_nixl_transfers_total{engine="llm/decode-0", peer="prefill-0", operation="read"} == 250`)
		r.shows(`kvscope_nixl_transfer_bytes_total{engine="llm/decode-0"} == 250 * 40 * 100`)
	}
	r.shows(`absent(kvscope_source_up{reason="denied"})`)

	// A finding outlasts its engine for a while, so this is the pod that has none.
	run(t, "kubectl", "delete", "--namespace=llm", "pod/prefill-0")
	r.shows(`absent({__name__=~"kvscope_.*", engine="llm/prefill-0"}) and on () kvscope_engine_info{engine="llm/decode-0"}`)
	if restarts := run(t, "kubectl", "get", "pods", "--all-namespaces", "--output=jsonpath={..restartCount}"); restarts != "0 0" {
		t.Errorf("kvscope and decode have restarted %s times", restarts)
	}
}

func seesInside(r release, prefill, decode standIn) {
	prefill.order("hold", "a b c d e f g")
	r.shows(`kvscope_reqs_to_send{engine="llm/prefill-0"} == 7`)
	prefill.order("release", "b d")
	r.shows(`kvscope_reqs_to_send{engine="llm/prefill-0"} == 5`)
	prefill.order("release", "a c e f g")
	r.shows(`kvscope_reqs_to_send{engine="llm/prefill-0"} == 0`)

	r.shows(`kvscope_source_up{engine="llm/decode-0", source="logs"} == 1`)
	const prefix = "(Worker pid=7) ERROR 08-01 12:00:00 [worker.py:1] "
	decode.order("log", prefix+"Handshake with prefill-0 failed\n"+prefix+"RuntimeError: NIXL compatibility hash mismatch. Local: aaa, Remote: bbb.")
	r.shows(`kvscope_finding{engine="llm/decode-0", kind="handshake_failed", cause="compat_hash_mismatch"}`)
}
