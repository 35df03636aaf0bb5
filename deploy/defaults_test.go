package deploy

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kvscope/kvscope/internal/testenv"
)

const operatorKinds = "--api-versions=monitoring.coreos.com/v1/PodMonitor,monitoring.coreos.com/v1/PrometheusRule"

type labelled struct {
	Metadata struct{ Labels map[string]string }
}

func TestMonitoringComesWithTheOperator(t *testing.T) {
	for values, want := range map[string]string{
		"":            "0 0 0 1",
		operatorKinds: "1 0 1 4",
		operatorKinds + " --set=serviceMonitor.enabled=true":                                                    "0 1 1 4",
		operatorKinds + " --set=podMonitor.enabled=false,prometheusRule.enabled=false,dashboards.enabled=false": "0 0 0 1",
	} {
		m := render(t, strings.Fields(values)...)
		count := func(kind string) int { return len(objects[labelled](t, m, kind)) }
		if got := fmt.Sprint(count("PodMonitor"), count("ServiceMonitor"), count("PrometheusRule"), count("ConfigMap")); got != want {
			t.Errorf("with %q: %s pod monitors, service monitors, rules and ConfigMaps, want %s", values, got, want)
		}
	}
}

func TestCommonLabelsAndNames(t *testing.T) {
	m := render(t, operatorKinds, "--set=commonLabels.team=inference,nameOverride=kv,serviceMonitor.enabled=true,serviceMonitor.additionalLabels.release=own")
	for kind, release := range map[string]string{
		"DaemonSet": "", "ServiceAccount": "", "ClusterRole": "", "Service": "", "ServiceMonitor": "own", "PrometheusRule": "kube-prometheus-stack",
	} {
		if got := object[labelled](t, m, kind).Metadata.Labels; got["team"] != "inference" || got["app.kubernetes.io/name"] != "kv" || got["release"] != release {
			t.Errorf("the %s has %v", kind, got)
		}
	}
}

// runsOn evaluates the pod's required node affinity.
func runsOn(t *testing.T, m manifest, node string) bool {
	type term struct {
		Expressions []struct {
			Key, Operator string
			Values        []string
		} `yaml:"matchExpressions"`
	}
	type placed struct {
		Spec struct {
			Affinity struct {
				Node map[string]map[string][]term `yaml:"nodeAffinity"`
			}
		}
	}
	set, err := labels.ConvertSelectorToLabelsMap(node)
	must(t, err)
	terms := object[daemonSet[placed]](t, m, "DaemonSet").Spec.Template.Spec.Affinity.Node["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
	return slices.ContainsFunc(terms, func(term term) bool {
		var parts []string
		for _, e := range term.Expressions {
			if e.Operator != "Exists" {
				e.Key += fmt.Sprintf(" %s (%s)", strings.ToLower(e.Operator), strings.Join(e.Values, ","))
			}
			parts = append(parts, e.Key)
		}
		selector, err := labels.Parse(strings.Join(parts, ","))
		must(t, err)
		return selector.Matches(set)
	})
}

func TestRunsOnGPUNodesUnlessTheirDriverIsUpgraded(t *testing.T) {
	const operator, paused = "nvidia.com/gpu.present=true", "=paused-for-driver-upgrade"
	nodes := map[string]bool{
		operator + ",nvidia.com/gpu.deploy.client=true":                                        true,
		"cloud.google.com/gke-accelerator=nvidia-h100-80gb":                                    true,
		"eks.amazonaws.com/instance-gpu-manufacturer=nvidia":                                   true,
		"kubernetes.azure.com/accelerator=nvidia":                                              true,
		operator + ",nvidia.com/gpu.deploy.client" + paused:                                    false,
		"kubernetes.azure.com/accelerator=nvidia,nvidia.com/gpu.deploy.dcgm-exporter" + paused: false,
	}
	for values, others := range map[string]map[string]bool{
		"":                            {"pool=a": false, "nvidia.com/gpu.present=false": false},
		"--set=nodeSelector.pool=a":   {"pool=a": true},
		"--set-json=gpuNodeLabels=[]": {"pool=a": true},
	} {
		m := render(t, strings.Fields(values)...)
		maps.Copy(others, nodes)
		for node, want := range others {
			if got := runsOn(t, m, node); got != want {
				t.Errorf("with %q, on %s: %t", values, node, got)
			}
		}
	}
	if own := render(t, allValues); !runsOn(t, own, operator) || runsOn(t, own, operator+",nvidia.com/gpu.deploy.client"+paused) {
		t.Error("an affinity of one's own must hold, and still give way to an upgrade")
	}
}

// testLookUps is a part of TestAPIServerAcceptsEveryLevel: an install fits itself to what the cluster has.
func testLookUps(t *testing.T) {
	must(t, apply(t, read(t, "testdata/gpu-operator-crd.yaml")))
	run(t, "kubectl", "wait", "--for=condition=Established", "--timeout=3m", "crd/clusterpolicies.nvidia.com")
	must(t, apply(t, read(t, "testdata/gpu-cluster.yaml")))
	dryRun := func() (m manifest, notes string) {
		_, text, _ := strings.Cut(run(t, "helm", "install", "--namespace=kvscope", "third", chart, "--dry-run=server"), "MANIFEST:")
		text, notes, _ = strings.Cut(text, "\nNOTES:")
		return manifest(text), notes
	}
	m, notes := dryRun()
	for _, kind := range []string{"PodMonitor", "PrometheusRule"} {
		if got := object[labelled](t, m, kind).Metadata.Labels["release"]; got != "own-stack" {
			t.Errorf("the %s is for the release %q", kind, got)
		}
	}
	if !strings.Contains(string(m), `runtimeClassName: "nvidia"`) || !strings.Contains(notes, "NO NODE MATCHES") {
		t.Errorf("want the runtime class, and a word on the nodes:\n%s", notes)
	}

	run(t, "kubectl", "label", "node/cpu-1", "nvidia.com/gpu.present=true")
	run(t, "kubectl", "patch", "clusterpolicy/cluster-policy", "--type=merge", `--patch={"spec": {"cdi": {"nriPluginEnabled": true}}}`)
	m, notes = dryRun()
	byNRI := podOf(t, m).Metadata.Annotations["nvidia.cdi.k8s.io/container.kvscope"] == "management.nvidia.com/gpu=all"
	if !byNRI || strings.Contains(string(m), "runtimeClassName: ") || strings.Contains(notes, "NO NODE MATCHES") {
		t.Errorf("want NRI's annotation in place of the runtime class, and no word on the nodes:\n%s", notes)
	}
}

func TestReleasedChartNamesItsImage(t *testing.T) {
	testenv.Program(t, "helm")
	folder := t.TempDir()
	run(t, "./package-chart.sh", "v1.2.3", "example.test/kvscope", folder)
	if text := run(t, "helm", "template", filepath.Join(folder, "kvscope-1.2.3.tgz")); !strings.Contains(text, `image: "example.test/kvscope:v1.2.3"`) {
		t.Errorf("it runs another image:\n%s", text)
	}
}
