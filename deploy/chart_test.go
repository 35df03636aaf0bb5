package deploy

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/testenv"
)

var levels = []string{"1", "2", "3"}

func level(n string) string { return "--set=access.level=" + n }

func TestChartLints(t *testing.T) {
	for _, n := range levels {
		run(t, "helm", "lint", "--strict", chart, level(n))
		run(t, "helm", "lint", "--strict", chart, level(n), allValues)
	}
}

func TestPlainManifestIsCurrent(t *testing.T) {
	testenv.Program(t, "helm")
	if diff := cmp.Diff(read(t, "kubernetes/kvscope.yaml"), run(t, "kubernetes/render.sh")); diff != "" {
		t.Errorf("kubernetes/kvscope.yaml is stale: run make manifest\n%s", diff)
	}
}

type pod struct {
	Metadata struct{ Annotations map[string]string }
	Spec     struct {
		HostPID     bool `yaml:"hostPID"`
		HostNetwork bool `yaml:"hostNetwork"`
		Volumes     []struct {
			HostPath *struct{ Path string } `yaml:"hostPath"`
		}
		Containers []struct {
			Args     []string
			Env      []struct{ Name string }
			Mounts   []map[string]any `yaml:"volumeMounts"`
			Probe    map[string]any   `yaml:"readinessProbe"`
			Security struct {
				Privileged   bool
				Escalates    *bool          `yaml:"allowPrivilegeEscalation"`
				ReadOnlyRoot bool           `yaml:"readOnlyRootFilesystem"`
				AppArmor     map[string]any `yaml:"appArmorProfile"`
				Capabilities struct{ Add, Drop []string }
			} `yaml:"securityContext"`
		}
	}
}

func podOf(t *testing.T, m manifest) pod {
	t.Helper()
	return object[daemonSet[pod]](t, m, "DaemonSet").Spec.Template
}

// grants lists all that a pod gets of the node.
func (p pod) grants() (grants []string) {
	container := p.Spec.Containers[0]
	for grant, given := range map[string]bool{
		"hostPID": p.Spec.HostPID, "hostNetwork": p.Spec.HostNetwork, "privileged": container.Security.Privileged,
		"escalation":           container.Security.Escalates == nil || *container.Security.Escalates,
		"writable root":        !container.Security.ReadOnlyRoot,
		"default capabilities": !slices.Equal(container.Security.Capabilities.Drop, []string{"ALL"}),
		"writable mount":       slices.ContainsFunc(container.Mounts, func(m map[string]any) bool { return m["readOnly"] != true }),
		"GPUs":                 slices.Contains(container.Env, struct{ Name string }{"NVIDIA_VISIBLE_DEVICES"}),
	} {
		if given {
			grants = append(grants, grant)
		}
	}
	for _, volume := range p.Spec.Volumes {
		if volume.HostPath != nil {
			grants = append(grants, volume.HostPath.Path)
		}
	}
	return slices.Sorted(slices.Values(append(grants, container.Security.Capabilities.Add...)))
}

func TestEachLevelGrantsOnlyWhatIsDocumented(t *testing.T) {
	const two = "hostPID GPUs SYS_PTRACE DAC_READ_SEARCH /sys/class /sys/devices /var/log/pods /var/log/containers"
	for values, grants := range map[string]string{
		level("1"):                   "",
		level("1") + " " + allValues: "",
		level("2"):                   two,
		"":                           two + " BPF PERFMON",
		allValues:                    two + " BPF PERFMON",
		"--set=access.sysAdmin=true": two + " BPF PERFMON SYS_ADMIN",
		"--set=gpu.enabled=false":    strings.Replace(two, "GPUs", "BPF PERFMON", 1),
	} {
		want := slices.Sorted(strings.FieldsSeq(grants))
		if got := podOf(t, render(t, strings.Fields(values)...)).grants(); !slices.Equal(got, want) {
			t.Errorf("with %q:\n got %v\nwant %v", values, got, want)
		}
	}
}

func TestMistakenValuesAreRefused(t *testing.T) {
	for values, complaint := range map[string]string{
		"access.level=4":                                            "/access/level",
		"access.depth=1":                                            "depth",
		"access.namespaces={Not_One}":                               "/access/namespaces",
		"access.level=1,access.sysAdmin=true":                       "level 1 means",
		"access.level=1,hostNetwork=true":                           "level 1 means",
		"gpu.mig=true":                                              "needs access.sysAdmin",
		"interval=5":                                                "/interval",
		"web.basicAuthUsers.me=plain":                               "/web/basicAuthUsers",
		"web.tls.clientAuth=true":                                   "needs web.tls.secretName",
		"web.tls.secretName=s,podMonitor.enabled=true":              "podMonitor.tlsConfig",
		"podMonitor.enabled=true,podMonitor.interval=1m":            "every 30s or more often",
		"serviceMonitor.enabled=true,serviceMonitor.interval=5s":    "serviceMonitor.scrapeTimeout",
		"podMonitor.enabled=true,serviceMonitor.enabled=true":       "twice",
		"networkPolicy.enabled=true,hostNetwork=true":               "does not apply",
		"verify.endpoint=http://router":                             "need each other",
		"prometheusRule.testPage=true":                              "needs prometheusRule.enabled",
		"prometheusRule.selector=job=kvscope":                       "/prometheusRule/selector",
		`prometheusRule.selector=pool="a"`:                          "/prometheusRule/selector",
		"prometheusRule.pageShare=10":                               "/prometheusRule/pageShare",
		"prometheusRule.pageShare=1.5":                              "/prometheusRule/pageShare",
		"prometheusRule.clusterLabel=pool":                          "/prometheusRule/clusterLabel",
		"prometheusRule.enabled=true,prometheusRule.disabled={No}":  "no alert No",
		"prometheusRule.enabled=true,prometheusRule.durations.x=1m": "has no x",
	} {
		if _, err := template(t, "--set="+values); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("with %s: %v, want a complaint with %q", values, err, complaint)
		}
	}
}

func TestAppArmorIsAnAnnotationOnOldClusters(t *testing.T) {
	p := podOf(t, render(t, "--kube-version=1.29.3-eks-1", "--set=access.appArmorProfile.type=Localhost,access.appArmorProfile.localhostProfile=own"))
	if got := p.Metadata.Annotations["container.apparmor.security.beta.kubernetes.io/kvscope"]; got != "localhost/own" {
		t.Errorf("the annotation is %q", got)
	}
	if field := p.Spec.Containers[0].Security.AppArmor; field != nil {
		t.Errorf("1.29 does not know the field, which is %v", field)
	}
}

func TestProbesNeedNoCredentials(t *testing.T) {
	for values, kind := range map[string]string{"--set=web.tls.secretName=s": "httpGet", allValues: "tcpSocket"} {
		if probe := podOf(t, render(t, values)).Spec.Containers[0].Probe; probe[kind] == nil {
			t.Errorf("with %s the probe is %v, want %s", values, probe, kind)
		}
	}
}

func TestNetworkPolicyWithoutPeersAdmitsNobody(t *testing.T) {
	m := render(t, "--set=networkPolicy.enabled=true", "--set-json=networkPolicy.from=[]")
	if rules := object[struct{ Spec struct{ Ingress []any } }](t, m, "NetworkPolicy").Spec.Ingress; len(rules) > 0 {
		t.Errorf("it admits %v", rules)
	}
}
