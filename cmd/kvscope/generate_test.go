package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/internal/testenv"
)

func TestGenerateFitsTheRulesToASite(t *testing.T) {
	t.Chdir(t.TempDir())
	start(t, `generate new/folder --selector=job="gpu",region=~"eu.*" --label=team=llm --for.stopped=45s --page-share=0.25 `+
		`--runbook-url=https://wiki.example/kv --grafana-url=https://grafana.example/ --resource.namespace=watch --resource.label=release=kp`).exits(0)
	type spec struct{ Groups []alerts.Group }
	var plain spec
	var resource struct {
		Kind     string
		Metadata map[string]any
		Spec     spec
	}
	for name, into := range map[string]any{alerts.RulesFile: &plain, alerts.ResourceFile: &resource} {
		text, err := os.ReadFile(filepath.Join("new/folder", name))
		must(t, err)
		must(t, yaml.Unmarshal(text, into))
	}
	metadata := map[string]any{"name": "kvscope", "namespace": "watch", "labels": map[string]any{"release": "kp"}}
	if resource.Kind != "PrometheusRule" || !cmp.Equal(resource.Metadata, metadata) || !cmp.Equal(resource.Spec, plain, cmp.AllowUnexported(alerts.Rule{})) {
		t.Errorf("the %s %v does not wrap the plain rules", resource.Kind, resource.Metadata)
	}

	exported, selected := regexp.MustCompile(`(?m)(^|[^:])kvscope_\w+`), regexp.MustCompile(`kvscope_\w+\{job="gpu",region=~"eu\.\*"`)
	for _, group := range plain.Groups {
		for _, rule := range group.Rules {
			if len(exported.FindAllString(rule.Expr, -1)) != len(selected.FindAllString(rule.Expr, -1)) {
				t.Errorf("a series lacks the selector in:\n%s", rule.Expr)
			}
			if rule.Alert == "" {
				continue
			}
			if rule.Labels["team"] != "llm" || rule.Annotations["runbook_url"] != "https://wiki.example/kv#"+strings.ToLower(rule.Alert) ||
				!strings.HasPrefix(rule.Annotations["dashboard_url"], "https://grafana.example/d/kvscope-") || rule.Alert == "KVTransferStopped" && rule.For != "45s" {
				t.Errorf("%s does not follow the flags: %+v", rule.Alert, rule)
			}
		}
	}
	fleet, err := os.ReadFile("new/folder/kvscope-fleet.json")
	must(t, err)
	if !strings.Contains(string(fleet), `job=\"gpu\"`) || !strings.Contains(string(fleet), "https://wiki.example/kv") {
		t.Error("the dashboard does not follow the flags")
	}
	if output, err := exec.Command(testenv.Program(t, "promtool"), "check", "rules", "new/folder/"+alerts.RulesFile).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}

func TestGenerateRefusesBadOptions(t *testing.T) {
	for flag, want := range map[string]string{
		`--selector=job=kvscope`:     "is not of the form",
		`--selector=job=~"("`:        "missing closing",
		`--selector=pool="qwen"`:     "must choose targets",
		`--label=severity=page`:      "use the label severity themselves",
		`--label=cluster=east`:       "would overwrite the cluster",
		`--label=at={{$value}}`:      "has a template",
		`--cluster-label=k8s.name`:   "is no label name",
		`--for.ticket=1.5m`:          "want a duration",
		`--page-share=10`:            "at most 1",
		`--grafana-url=grafana:3000`: "not an http or https URL",
		`--resource.name=KV`:         "Kubernetes would refuse",
	} {
		folder := t.TempDir()
		said := start(t, "generate %s %s", folder, flag).exits(exitFailed).stderr.String()
		if written, _ := os.ReadDir(folder); !strings.Contains(said, want) || len(written) > 0 {
			t.Errorf("%s: said %q and wrote %v, want %q and no file", flag, said, written, want)
		}
	}
}
