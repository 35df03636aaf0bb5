package detect_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// The linter keeps the engines' packages, series and settings out of the detectors. It cannot see into words.
func TestDetectorsNameNoEngineOrTransport(t *testing.T) {
	name := regexp.MustCompile(`(?i)vllm|sglang|nixl|mooncake|lmcache|ucx|kv_transfer_params|_reqs_to_`)
	files, err := filepath.Glob("*/*.go")
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files: %v", len(files), err)
	}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if found := name.Find(source); found != nil {
			t.Errorf("%s names %s: let the adapter give that, in model.Account", file, found)
		}
	}
}
