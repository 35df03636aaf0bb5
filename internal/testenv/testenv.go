// Package testenv gives tests the real programs and data that they need. What is
// missing skips a test, except in CI, where it fails it.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// Missing skips the test for the reason given, or fails it in CI.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("required in CI: "+format, args...)
	}
	t.Skipf(format, args...)
}

// Program returns the path of the first of the names that is installed.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, "%s is not installed", names[0])
	return ""
}

// Root returns the top folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Shared returns a path in the folder of real recordings beside the repository.
func Shared(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "../shared/%s is not there", name)
	}
	return path
}

// Unpack returns a folder with the files of a recording's .tar.xz.
func Unpack(t testing.TB, archive string) string {
	t.Helper()
	folder := t.TempDir()
	output, err := exec.CommandContext(t.Context(), "tar", "-x", "-I", Program(t, "xz"), "-f", archive, "-C", folder, "--strip-components=1").CombinedOutput()
	if err != nil {
		t.Fatalf("unpacking %s: %v\n%s", archive, err, output)
	}
	return folder
}

// hangLimit only ends a test that would hang; it measures nothing.
const hangLimit = 3 * time.Minute

// Eventually polls until done.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(hangLimit); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
