package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// PythonVersions are those that kvscope can read.
var PythonVersions = []string{"3.10", "3.11", "3.12", "3.13", "3.14"}

// Python returns the interpreter of a version that .ci/run installs: one of
// PythonVersions, "3.14t" or "3.9".
func Python(t testing.TB, version string) string {
	t.Helper()
	path, found := installedPython(version)
	if !found {
		Missing(t, "Python %s is not at %s: .ci/run installs it, and KVSCOPE_PYTHONS names the folder", version, path)
	}
	return path
}

// AnyPython returns an interpreter for a test to which the version does not matter.
func AnyPython(t testing.TB) string {
	t.Helper()
	if path, found := installedPython("3.12"); found {
		return path
	}
	return Program(t, "python3")
}

func installedPython(version string) (path string, found bool) {
	folder := os.Getenv("KVSCOPE_PYTHONS")
	if cache, err := os.UserCacheDir(); folder == "" && err == nil {
		folder = filepath.Join(cache, "kvscope")
	}
	path = filepath.Join(folder, "python-"+version, "bin", "python3")
	_, err := os.Stat(path)
	return path, err == nil
}

// PythonWith returns an interpreter that has a module. Debian's packages are for its own.
func PythonWith(t testing.TB, module string) string {
	t.Helper()
	for _, python := range []string{"/usr/bin/python3", "python3"} {
		if exec.CommandContext(t.Context(), python, "-c", "import "+module).Run() == nil {
			return python
		}
	}
	Missing(t, "no Python has the module %s (Debian: python3-%[1]s)", module)
	return ""
}
