package ebpftest

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec" //nolint:depguard // only tests import this package
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/testenv"
)

//go:embed standin
var sources embed.FS

// Variant is a NIXL to run on.
type Variant string

// Variants. The zero value is the stand-in for the releases that are known.
const (
	// FutureOverload makes its requests with a makeXferReq that no release has.
	FutureOverload Variant = "FUTURE_OVERLOAD"
	// FutureLayout gives its backend longer descriptors.
	FutureLayout Variant = "FUTURE_LAYOUT"
	// Real is the installation, with include and lib, that KVSCOPE_TEST_NIXL names. Without one the test is skipped.
	Real Variant = "real"
)

// Build returns a folder with the driver and, but for Real, the libraries. It is kept for later runs.
func Build(t testing.TB, variant Variant) string {
	t.Helper()
	commands := recipe(t, variant)
	compiler := testenv.Program(t, "g++")
	sum := sha256.New()
	fmt.Fprint(sum, commands)
	names, _ := fs.Glob(sources, "standin/*")
	for _, name := range names {
		text, _ := sources.ReadFile(name)
		sum.Write(text)
	}
	cache, err := os.UserCacheDir()
	if err != nil || variant == Real {
		cache = t.TempDir()
	}
	folder := filepath.Join(cache, "kvscope", fmt.Sprintf("standin-%x", sum.Sum(nil)[:8]))
	if _, err := os.Stat(folder); err == nil {
		return folder
	}

	must(t, os.MkdirAll(filepath.Dir(folder), 0o755))
	work, err := os.MkdirTemp(filepath.Dir(folder), "building")
	must(t, err)
	defer os.RemoveAll(work)
	must(t, os.CopyFS(work, sources))
	for _, arguments := range commands {
		cmd := exec.CommandContext(t.Context(), compiler, slices.Concat([]string{"-std=c++20", "-pthread", "-Wl,-rpath,$ORIGIN"}, arguments)...)
		cmd.Dir = work
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, output)
		}
	}
	// The tests of another package may have been quicker.
	if err := os.Rename(work, folder); !os.IsExist(err) {
		must(t, err)
	}
	return folder
}

// BuildLibrary returns the driver as a library, whose main another program can call to become a process of NIXL's.
func BuildLibrary(t testing.TB) string {
	t.Helper()
	folder, library := Build(t, ""), filepath.Join(t.TempDir(), "libdriver.so")
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "g++"), "-std=c++20", "-pthread", "-shared", "-fPIC", "-o", library,
		"standin/driver.cpp", "-Istandin", "-L.", "-lnixl", "-Wl,-rpath,"+folder)
	cmd.Dir = folder
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, output)
	}
	return library
}

func recipe(t testing.TB, variant Variant) [][]string {
	t.Helper()
	if variant == Real {
		prefix := os.Getenv("KVSCOPE_TEST_NIXL")
		if prefix == "" {
			t.Skip("KVSCOPE_TEST_NIXL does not name an installation of NIXL")
		}
		lib := filepath.Join(prefix, "lib")
		return [][]string{{"-o", "driver", "standin/driver.cpp", "-I" + filepath.Join(prefix, "include"), "-L" + lib,
			"-Wl,-rpath," + lib, "-Wl,--allow-shlib-undefined", "-lnixl", "-lnixl_build"}}
	}
	var commands [][]string
	for _, line := range []string{
		"-O1 -shared -fPIC -o libnixl.so standin/nixl.cpp -ldl",
		"-O1 -shared -fPIC -o libuct.so standin/uct.cpp",
		"-O1 -shared -fPIC -o libplugin_UCX.so standin/plugin.cpp -DENGINE=nixlUcxEngine -L. -luct",
		"-shared -fPIC -o libplugin_OTHER.so standin/plugin.cpp -DENGINE=nixlOtherEngine -L. -luct",
		"-o driver standin/driver.cpp -Istandin -L. -lnixl",
	} {
		// Functions begin as NIXL's do when Ubuntu's compiler builds them. That decides what a probe costs.
		line += " -fno-omit-frame-pointer"
		if runtime.GOARCH == "amd64" {
			line += " -fcf-protection"
		}
		if variant != "" {
			line += " -D" + string(variant)
		}
		commands = append(commands, strings.Fields(line))
	}
	return commands
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
