package deploy

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/testenv"
)

// The labels are those that the chart's PodMonitor would give.
const prometheusConfig = `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: kvscope
    static_configs: [{targets: [%q], labels: {instance: node-1, node: node-1, namespace: kvscope}}]
`

// get returns the status and the body, or the error.
func get(client *http.Client, address string) string {
	reply, err := client.Get(address)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return reply.Status + "\n" + string(text)
}

// release is kvscope, running on the node.
type release struct {
	t       *testing.T
	address string
}

func uninstallAtEnd(t *testing.T) {
	t.Cleanup(func() {
		run(t, "helm", "uninstall", "--namespace=kvscope", "kvscope", "--cascade=foreground", "--wait")
		// Helm may return first, and the next install would then adopt a DaemonSet that is being deleted.
		run(t, "kubectl", "wait", "--namespace=kvscope", "--for=delete", "--timeout=3m", "daemonset/kvscope")
	})
}

// install has the chart installed until the end of the test.
func install(t *testing.T, values ...string) release {
	uninstallAtEnd(t)
	run(t, "helm", append([]string{"install", "--namespace=kvscope", "kvscope", chart,
		"--set=image.repository=localhost/kvscope,image.tag=test,image.pullPolicy=Never,interval=1s"}, values...)...)
	return awaitRollout(t)
}

func awaitRollout(t *testing.T) release {
	r := release{t: t}
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := try(t, "", "kubectl", "logs", "--namespace=kvscope", "daemonset/kvscope")
			t.Log(run(t, "kubectl", "get", "events", "--all-namespaces"), log, get(http.DefaultClient, "http://"+r.address+"/api/v1/engines"))
		}
	})
	run(t, "kubectl", "rollout", "status", "--namespace=kvscope", "--timeout=3m", "daemonset/kvscope")
	r.address = run(t, "kubectl", "get", "pods", "--namespace=kvscope", "--selector=app.kubernetes.io/component=exporter",
		"--output=jsonpath={.items[0].status.podIP}") + ":10942"
	return r
}

// startPrometheus has it scraped, and judged by the chart's rules.
func (r release) startPrometheus() {
	c := cluster{r.t, r.t.TempDir()}
	rules := ruleFile(r.t, render(r.t, stackValues, "--set=prometheusRule.testPage=true"))
	c.start("prometheus", "--web.listen-address=127.0.0.1:9090", "--storage.tsdb.path="+c.path("data"),
		"--config.file="+c.write("prometheus.yml", fmt.Sprintf(prometheusConfig, rules, r.address)))
}

// shows waits until a query has a result.
func (r release) shows(query string) {
	r.t.Helper()
	testenv.Eventually(r.t, query, func() bool {
		time.Sleep(200 * time.Millisecond)
		return strings.Contains(get(http.DefaultClient, "http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(query)), `"value"`)
	})
	r.t.Log("saw", query)
}
