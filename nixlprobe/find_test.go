package nixlprobe

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFindChoosesTheEnginesLibrary(t *testing.T) {
	const (
		debian = "usr/local/lib/python3.12/dist-packages/"
		venv   = "my [env]/lib/python3.13/site-packages/"
		cu12   = ".nixl_cu12.mesonpy.libs/libnixl_capi.so"
		cu13   = ".nixl_cu13.mesonpy.libs/libnixl_capi.so"
	)
	for name, test := range map[string]struct {
		variable, value string
		// The first file is the one to find, unless it is to fail.
		files []string
		fails string
	}{
		"vLLM's image":      {files: []string{debian + cu12}},
		"active venv":       {"VIRTUAL_ENV", "my [env]", []string{venv + cu12, debian + cu12}, ""},
		"venv on the path":  {"PATH", "my [env]/bin", []string{venv + cu12, "my [env]/bin/python3", debian + cu12}, ""},
		"PYTHONPATH":        {"PYTHONPATH", "extra", []string{"extra/" + cu13, debian + cu12}, ""},
		"pip --user":        {"HOME", "me", []string{"me/.local/lib/python3.10/site-packages/" + cu12}, ""},
		"the CUDA of torch": {files: []string{debian + cu13, debian + cu12, debian + "torch/version.py"}},
		"both and no torch": {files: []string{debian + cu12, debian + cu13}},
		"from source":       {files: []string{"opt/nvidia/nvda_nixl/lib/x86_64-linux-gnu/libnixl_capi.so"}},
		"library path":      {"LD_LIBRARY_PATH", "built", []string{"built/libnixl_capi.so"}, ""},
		"too old":           {files: []string{debian + ".nixl.mesonpy.libs/libnixl.so", "usr/lib/libnixl_capi.so"}, fails: "came with 0.10.1"},
		"none":              {fails: "in no Python installation"},
	} {
		root := t.TempDir()
		for _, file := range test.files {
			path := filepath.Join(root, file)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("cuda: Optional[str] = '13.0'\n"), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		got, err := find(func(variable string) string {
			return map[string]string{test.variable: "relative::" + filepath.Join(root, test.value)}[variable]
		}, root)
		if test.fails != "" {
			if !errors.Is(err, ErrNoLibrary) || !strings.Contains(err.Error(), test.fails) {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		} else if got != filepath.Join(root, test.files[0]) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
