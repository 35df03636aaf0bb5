package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// StandIn is a C library that plays a vendor's. It takes its answers from a file,
// so a test can change them while any process has it loaded.
type StandIn struct {
	// Path is where Install puts the library.
	Path string
	// Link is more arguments for gcc, such as a library to stand in front of.
	Link []string

	t testing.TB
}

// NewStandIn returns a library that is to be at path, and is not there yet.
func NewStandIn(t testing.TB, path string) *StandIn { return &StandIn{Path: path, t: t} }

// Install compiles source, a path in the repository, with testdata/standin.h and
// the headers of a Go package. The library lacks the functions in without.
func (s *StandIn) Install(source, headersOf string, without ...string) {
	s.t.Helper()
	gcc := Program(s.t, "gcc")
	list := exec.Command("go", "list", "-e", "-f", "{{.Dir}}", headersOf)
	list.Dir = Root()
	headers, err := list.Output()
	if err != nil {
		s.t.Fatalf("go list %s: %v", headersOf, err)
	}
	arguments := []string{
		"-shared", "-fPIC", "-Werror=implicit-function-declaration", "-o", s.Path + ".new", filepath.Join(Root(), source),
		"-I", strings.TrimSpace(string(headers)), "-I", filepath.Join(Root(), "internal", "testenv", "testdata"),
		fmt.Sprintf("-DSTATE=%q", s.Path+".state"), fmt.Sprintf("-DCALLS=%q", s.Path+".calls"),
	}
	for _, function := range without {
		arguments = append(arguments, "-D"+function+"=lacks_"+function)
	}
	if output, err := exec.Command(gcc, append(arguments, s.Link...)...).CombinedOutput(); err != nil {
		s.t.Fatalf("gcc: %v\n%s", err, output)
	}
	s.publish(s.Path)
}

// State is what a StandIn is to say.
type State map[string]any

// Put sets a key, which is its parts joined by dots.
func (s State) Put(value any, parts ...any) {
	s[strings.ReplaceAll(strings.TrimSpace(fmt.Sprintln(parts...)), " ", ".")] = value
}

// Write replaces the state in one step.
func (s *StandIn) Write(state State) {
	s.t.Helper()
	text := []byte("\n")
	for key, value := range state {
		if set, isFlag := value.(bool); isFlag {
			value = map[bool]int{true: 1}[set]
		}
		text = fmt.Appendln(text, key, value)
	}
	if err := os.WriteFile(s.Path+".state.new", text, 0o644); err != nil {
		s.t.Fatal(err)
	}
	s.publish(s.Path + ".state")
}

// Calls returns what the library has recorded that begins with prefix.
func (s *StandIn) Calls(prefix string) []string {
	text, _ := os.ReadFile(s.Path + ".calls")
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || !strings.HasPrefix(line, prefix) })
}

func (s *StandIn) publish(path string) {
	s.t.Helper()
	if err := os.Rename(path+".new", path); err != nil {
		s.t.Fatal(err)
	}
}

// Alone runs test in a process of its own, since a process binds a library's symbols
// once. The dynamic loader of that process searches the empty folder libraries first.
func Alone(t *testing.T, test func(libraries string)) {
	t.Helper()
	const variable = "KVSCOPE_TEST_LIBRARIES"
	if libraries := os.Getenv(variable); libraries != "" {
		test(libraries)
		return
	}
	Program(t, "gcc")
	t.Parallel()
	libraries := t.TempDir()
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run="+only)
	child.Env = append(os.Environ(), variable+"="+libraries, "LD_LIBRARY_PATH="+libraries, "GORACE=atexit_sleep_ms=0")
	if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
		t.Errorf("in its own process: %v\n%s", err, output)
	}
}
