package cpython

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/kvscope/kvscope/internal/proc/cpython/cpythontest"
	"github.com/kvscope/kvscope/internal/testenv"
)

// target is an interpreter, seen from inside and from outside.
type target struct {
	*cpythontest.Python
	t       testing.TB
	process *Process
}

func start(t testing.TB, command ...string) target {
	t.Helper()
	python := cpythontest.Start(t, command...)
	process, err := Open(t.Context(), "/proc", python.PID)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Close)
	return target{python, t, process}
}

func onEveryVersion(t *testing.T, test func(*testing.T, target)) {
	for _, version := range testenv.PythonVersions {
		t.Run(version, func(t *testing.T) { test(t, start(t, testenv.Python(t, version))) })
	}
}

// value evaluates an expression inside, and finds the result from outside.
func (g target) value(expression string) Value {
	g.t.Helper()
	g.Run("subject = %s", expression)
	return g.subject()
}

// subject returns the global variable of that name.
func (g target) subject() Value {
	g.t.Helper()
	module, err := g.process.Module(g.t.Context(), "__main__")
	if err != nil {
		g.t.Fatal(err)
	}
	globals, err := g.process.Attributes(g.t.Context(), module, "subject")
	if err != nil {
		g.t.Fatal(err)
	}
	return globals["subject"]
}

// compile builds a file of testdata against a version of Python, and returns the program.
func compile(t *testing.T, source, version string, flags ...string) string {
	t.Helper()
	include := filepath.Join(prefix(t, version), "include", "python"+version)
	program := filepath.Join(t.TempDir(), "program")
	flags = append([]string{"-w", "-I", include, "-o", program, filepath.Join("testdata", source)}, flags...)
	if output, err := exec.Command(testenv.Program(t, "gcc", "cc"), flags...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return program
}

func prefix(t *testing.T, version string) string {
	t.Helper()
	return filepath.Dir(filepath.Dir(testenv.Python(t, version)))
}

// spy calls before ahead of every read of a process's memory.
type spy struct {
	source
	before func(address uint64, size int)
}

func (s spy) read(buffer []byte, spans ...region) (int, error) {
	if len(spans) > 0 {
		s.before(spans[0].start, len(buffer))
	}
	return s.source.read(buffer, spans...)
}

func (g target) watch(before func(address uint64, size int)) {
	g.process.memory.source = spy{g.process.memory.source, before}
}
