package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/testenv"
)

// isolate reports whether the test has its own network and PID namespaces. If not, it has just been run again in some.
func isolate(t *testing.T) bool {
	const variable = "KVSCOPE_TEST_ISOLATED"
	if os.Getenv(variable) != "" {
		run(t, "ip", "link", "set", "lo", "up")
		run(t, "ip", "address", "add", nodeAddress+"/32", "dev", "lo")
		return true
	}
	unshare := []string{"--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if _, err := try(t, "", "unshare", append(unshare, "true")...); err != nil {
		testenv.Missing(t, "cannot make namespaces: %v", err)
	}
	child := exec.CommandContext(t.Context(), "unshare", append(unshare, os.Args[0], "-test.timeout=8m", "-test.run=^"+t.Name()+"$")...)
	child.Env = append(os.Environ(), variable+"=1")
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("in its own namespaces: %v\n%s", err, output)
	}
	return false
}

// operatorCRDs returns the folder where tools.sh puts the Prometheus Operator's own schemas.
func operatorCRDs(t *testing.T) string {
	folder := filepath.Join(testenv.Program(t, "kube-apiserver"), "..", "..", "crds")
	if _, err := os.Stat(folder); err != nil {
		testenv.Missing(t, "the operator's CRDs are missing: put the folder that deploy/tools.sh prints first on PATH")
	}
	return folder
}

// rights returns what the chart's account may do in a namespace, beyond what any account may.
func rights(t *testing.T, namespace string) string {
	list := func(account string) (rules []string) {
		for line := range strings.Lines(run(t, "kubectl", "auth", "can-i", "--list", "--namespace="+namespace, "--as=system:serviceaccount:kvscope:"+account)) {
			rules = append(rules, strings.Join(strings.Fields(line), " "))
		}
		return rules
	}
	anyones := list("other")
	return strings.Join(slices.DeleteFunc(list("kvscope"), func(rule string) bool { return slices.Contains(anyones, rule) }), "\n")
}

// admit asks whether the DaemonSet's pod could be created.
func admit(t *testing.T, m manifest) error {
	text, err := yaml.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "Pod", "metadata": map[string]string{"name": "p", "namespace": "kvscope"},
		"spec": object[daemonSet[struct{ Spec any }]](t, m, "DaemonSet").Spec.Template.Spec,
	})
	must(t, err)
	return apply(t, string(text), "--dry-run=server")
}

func TestAPIServerAcceptsEveryLevel(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a kube-apiserver")
	}
	for _, program := range []string{"etcd", "helm", "ip", "kubectl"} {
		testenv.Program(t, program)
	}
	crds := operatorCRDs(t)
	if !isolate(t) {
		return
	}
	startAPIServer(t)
	run(t, "kubectl", "create", "--filename="+crds)
	run(t, "kubectl", "wait", "--for=condition=Established", "--timeout=3m", "--filename="+crds)
	const podsOnly = "pods [] [] [list watch]"

	t.Run("plain manifest", func(t *testing.T) {
		plain := read(t, "kubernetes/kvscope.yaml")
		must(t, apply(t, plain))
		must(t, admit(t, manifest(plain)))
		if got := rights(t, "default"); got != podsOnly {
			t.Errorf("its rights are %q", got)
		}
		run(t, "kubectl", "delete", "clusterrolebinding,clusterrole", "kvscope:kvscope")
	})

	t.Run("strictly", func(t *testing.T) {
		run(t, "kubectl", "create", "serviceaccount", "default", "--namespace=kvscope") // a controller's job
		for _, n := range levels {
			must(t, apply(t, string(render(t, level(n), stackValues)), "--dry-run=server"))
			must(t, apply(t, string(render(t, level(n), allValues)), "--dry-run=server"))
		}
		must(t, apply(t, string(render(t, "--set=serviceMonitor.enabled=true,commonLabels.team=a,commonAnnotations.b=c")), "--dry-run=server"))
		m := string(render(t, stackValues, "--set=access.sysAdmin=true,gpu.mig=true,hostNetwork=true,runtimeClassName=nvidia"))
		must(t, apply(t, m, "--dry-run=server"))
		for _, field := range []string{"hostPID", "jobLabel"} {
			if err := apply(t, strings.Replace(m, "  "+field+": ", "  "+field+"x: ", 1), "--dry-run=server"); err == nil {
				t.Errorf("a misspelt %s was accepted, so this test shows nothing", field)
			}
		}
	})

	t.Run("only level 1 is restricted", func(t *testing.T) {
		namespace(t, "kvscope", "restricted")
		must(t, admit(t, render(t, level("1"), allValues)))
		if err := admit(t, render(t, level("2"))); err == nil || !strings.Contains(err.Error(), "PodSecurity") {
			t.Errorf("level 2: %v", err)
		}
	})

	t.Run("look-ups", testLookUps)

	t.Run("chosen namespaces", func(t *testing.T) {
		namespace(t, "llm", "baseline")
		// YAML would take this name for a number.
		namespace(t, `"2027"`, "baseline")
		run(t, "helm", "install", "--namespace=kvscope", "second", chart, stackValues,
			"--set-string=access.namespaces={llm,2027}", "--set=serviceAccount.create=false,serviceAccount.name=kvscope")
		for namespace, want := range map[string]string{"llm": podsOnly, "2027": podsOnly, "default": "", "kvscope": ""} {
			if got := rights(t, namespace); got != want {
				t.Errorf("in %s its rights are %q, want %q", namespace, got, want)
			}
		}
	})
}
