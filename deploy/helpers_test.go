package deploy

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/testenv"
)

const (
	chart       = "helm/kvscope"
	stackValues = "--values=" + chart + "/values-kube-prometheus-stack.yaml"
	// allValues turns on everything that goes with every level.
	allValues = "--values=testdata/all-values.yaml"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// try returns a program's output, or an error with what it said.
func try(t *testing.T, input, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, program), args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		err = errors.New(cmd.String() + ": " + err.Error() + "\n" + string(output) + stderr.String())
	}
	return string(output), err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := try(t, "", program, args...)
	must(t, err)
	return output
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func template(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return try(t, "", "helm", append([]string{"template", "kvscope", chart, "--namespace=kvscope"}, args...)...)
}

// manifest is what the chart renders.
type manifest string

func render(t *testing.T, args ...string) manifest {
	t.Helper()
	text, err := template(t, args...)
	must(t, err)
	return manifest(text)
}

// objects decodes those of one kind.
func objects[T any](t *testing.T, m manifest, kind string) (found []T) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(string(m)))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return found
		}
		must(t, err)
		var head struct{ Kind string }
		must(t, document.Decode(&head))
		if head.Kind == kind {
			var object T
			must(t, document.Decode(&object))
			found = append(found, object)
		}
	}
}

func object[T any](t *testing.T, m manifest, kind string) T {
	t.Helper()
	found := objects[T](t, m, kind)
	if len(found) != 1 {
		t.Fatalf("%d objects of the kind %s, want one", len(found), kind)
	}
	return found[0]
}

type daemonSet[Pod any] struct {
	Spec struct{ Template Pod }
}

// ruleFile returns the PrometheusRule's groups as Prometheus reads them.
func ruleFile(t *testing.T, m manifest) string {
	t.Helper()
	text, err := yaml.Marshal(object[struct{ Spec any }](t, m, "PrometheusRule").Spec)
	must(t, err)
	return write(t, filepath.Join(t.TempDir(), "rules.yml"), string(text))
}
