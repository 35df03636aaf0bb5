// Package nixltest builds the C libraries that tests load in place of NIXL and CUDA.
package nixltest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/nixlprobe"
)

const folder = "internal/testenv/nixltest"

const realVariable = "KVSCOPE_TEST_NIXL"

// A real UCX would otherwise listen on every interface.
func init() {
	if os.Getenv(realVariable) != "" {
		os.Setenv("UCX_NET_DEVICES", "lo")
	}
}

// Sound returns the path of the real libnixl_capi.so under the prefix in KVSCOPE_TEST_NIXL, or else of the stand-in.
func Sound(t testing.TB) string {
	t.Helper()
	if prefix := os.Getenv(realVariable); prefix != "" && nixlprobe.Available {
		return filepath.Join(prefix, "lib", "libnixl_capi.so")
	}
	return StandIn(t).Path
}

// NIXL returns a library that is Sound until its state names a fault of testdata/faults.c.
func NIXL(t testing.TB) *testenv.StandIn {
	t.Helper()
	return InFrontOf(t, Sound(t))
}

// InFrontOf is NIXL for a library that is there already.
func InFrontOf(t testing.TB, behind string) *testenv.StandIn {
	t.Helper()
	return build(t, filepath.Join(t.TempDir(), "libfaults.so"), "faults.c", []string{"-Wl,--no-as-needed,-rpath," + filepath.Dir(behind), behind, "-ldl"})
}

// StandIn returns the stand-in alone, less the functions in without.
func StandIn(t testing.TB, without ...string) *testenv.StandIn {
	t.Helper()
	return build(t, filepath.Join(t.TempDir(), "libnixl_capi.so"), "nixl.c", []string{"-pthread"}, without...)
}

// CUDA puts a driver in a folder. Only StandIn can move its memory.
func CUDA(t testing.TB, libraries string) *testenv.StandIn {
	t.Helper()
	return build(t, filepath.Join(libraries, "libcuda.so.1"), "cuda.c", nil)
}

func build(t testing.TB, path, source string, link []string, without ...string) *testenv.StandIn {
	t.Helper()
	if !nixlprobe.Available {
		t.Skip("built without cgo")
	}
	library := testenv.NewStandIn(t, path)
	library.Link = link
	library.Install(filepath.Join(folder, "testdata", source), "./"+folder, without...)
	return library
}
