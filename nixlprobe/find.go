package nixlprobe

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const libraryName = "libnixl_capi.so"

// Find returns the path of the library that this environment's Python would use, or
// else of a NIXL installed from source. It looks at files only, and runs no Python.
func Find() (string, error) { return find(os.Getenv, "/") }

func find(getenv func(string) string, root string) (string, error) {
	for _, folder := range slices.Concat(wheelFolders(getenv, root), systemFolders(getenv, root)) {
		if path := filepath.Join(folder, libraryName); exists(path) {
			return path, nil
		}
		// This is the NIXL that the engine uses, so one further along the path must not be tested in its place.
		if exists(filepath.Join(folder, "libnixl.so")) {
			return "", fmt.Errorf("%w: the NIXL in %s has no %s, which came with 0.10.1", ErrNoLibrary, folder, libraryName)
		}
	}
	return "", fmt.Errorf("%w: %s is in no Python installation, nor on the library path", ErrNoLibrary, libraryName)
}

func wheelFolders(getenv func(string) string, root string) (folders []string) {
	sites := absolute(getenv("PYTHONPATH"))
	for _, prefix := range pythonPrefixes(getenv, root) {
		sites = append(sites, glob(prefix, "lib*/python3*/*-packages")...)
	}
	for _, site := range sites {
		if cuda := torchCUDA(site); cuda != "" {
			folders = append(folders, glob(site, ".nixl_cu"+cuda+".mesonpy.libs")...)
		}
		folders = append(folders, glob(site, ".nixl*.mesonpy.libs")...)
	}
	return folders
}

func pythonPrefixes(getenv func(string) string, root string) []string {
	prefixes := absolute(getenv("VIRTUAL_ENV"))
	for _, bin := range absolute(getenv("PATH")) {
		if exists(filepath.Join(bin, "python3")) || exists(filepath.Join(bin, "vllm")) {
			prefixes = append(prefixes, filepath.Dir(bin))
		}
	}
	prefixes = append(prefixes, absolute(getenv("CONDA_PREFIX"))...)
	for _, home := range absolute(getenv("HOME")) {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	for _, usual := range []string{"usr/local", "usr", "opt/venv", "opt/vllm", "opt/dynamo/venv", "opt/conda"} {
		prefixes = append(prefixes, filepath.Join(root, usual))
	}
	return prefixes
}

var cudaOfTorch = regexp.MustCompile(`(?m)^cuda\b.*= *['"](\d+)\.`)

// torchCUDA is how the nixl package chooses when the wheels for several CUDAs are installed:
// https://github.com/ai-dynamo/nixl/blob/v1.4.0/src/bindings/python/nixl-meta/nixl/__init__.py#L23
func torchCUDA(site string) string {
	text, _ := os.ReadFile(filepath.Join(site, "torch", "version.py"))
	if match := cudaOfTorch.FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

func systemFolders(getenv func(string) string, root string) []string {
	folders := absolute(getenv("LD_LIBRARY_PATH"))
	for _, prefix := range []string{"opt/nvidia/nvda_nixl", "usr/local/nixl", "usr/local", "usr"} {
		folders = slices.Concat(folders, glob(root, prefix+"/lib*"), glob(root, prefix+"/lib/*-linux-gnu"))
	}
	return folders
}

// absolute splits a list of paths. It drops relative ones, so that no code is loaded from the working directory.
func absolute(list string) (paths []string) {
	for _, path := range filepath.SplitList(list) {
		if filepath.IsAbs(path) {
			paths = append(paths, filepath.Clean(path))
		}
	}
	return paths
}

var escapePattern = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace

func glob(folder, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(escapePattern(folder), pattern))
	return paths
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
