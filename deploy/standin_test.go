package deploy

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/ebpf/ebpftest"
)

// The engine is another user's, so that reading it takes the capabilities.
const standInPod = `
apiVersion: v1
kind: Pod
metadata:
  name: %[1]s-0
  namespace: llm
  labels: {llm-d.ai/role: %[1]s}
spec:
  securityContext: {runAsUser: 1000, runAsGroup: 1000}
  containers:
    - name: vllm
      image: localhost/stand-in:test
      imagePullPolicy: Never
      command: [python3, /stand-in/vllm, serve, simulated-model, --port, "8000",
                --kv-transfer-config, '{"kv_connector": "NixlConnector", "kv_role": "kv_both"}']
      env:
        - {name: PAGES, value: %[2]q}
        - {name: VLLM_NIXL_SIDE_CHANNEL_HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      ports: [{containerPort: 5600}, {containerPort: 8000}]
      readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
      volumeMounts: [{name: stand-in, mountPath: /stand-in, readOnly: true}]
  volumes: [{name: stand-in, hostPath: {path: %[3]s}}]
`

// standInFolder is on the node's own /var/lib.
const standInFolder = "/var/lib/stand-in"

func installStandIn(t *testing.T) {
	write(t, standInFolder+"/vllm", read(t, "testdata/vllm"))
	write(t, standInFolder+"/worker.py", read(t, "../collectors/connector/connectortest/worker.py"))
	must(t, os.CopyFS(standInFolder+"/nixl", os.DirFS(ebpftest.Build(t, ""))))
}

// serveToPods returns a URL that pods can reach.
func serveToPods(t *testing.T, handler http.Handler) string {
	listener, err := net.Listen("tcp", nodeAddress+":0")
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// standIn is a pod that plays vLLM.
type standIn struct {
	t   *testing.T
	url string
}

// startStandIn runs the pod llm/ROLE-0 until the end of the test.
func startStandIn(t *testing.T, role string, pages http.Handler) standIn {
	must(t, apply(t, fmt.Sprintf(standInPod, role, serveToPods(t, pages), standInFolder)))
	name := "pod/" + role + "-0"
	t.Cleanup(func() { run(t, "kubectl", "delete", "--namespace=llm", "--ignore-not-found", name) })
	run(t, "kubectl", "wait", "--namespace=llm", "--for=condition=Ready", "--timeout=3m", name)
	return standIn{t, "http://" + run(t, "kubectl", "get", "--namespace=llm", name, "--output=jsonpath={.status.podIP}") + ":8000"}
}

// order has the pod do one of the ORDERS in testdata/vllm.
func (s standIn) order(verb, text string) {
	s.t.Helper()
	reply, err := http.Post(s.url+"/"+verb, "text/plain", strings.NewReader(text))
	must(s.t, err)
	reply.Body.Close()
}

// read makes transfers of 40 descriptors of 100 bytes, in the words of ebpftest's driver.
func (s standIn) read(peer string, count int) {
	s.t.Helper()
	s.order("drive", fmt.Sprintf("transfer %s read make succeed - - %d 1 1 40 1 0 100", peer, count))
}
