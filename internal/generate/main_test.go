package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kvscope/kvscope/internal/testenv"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	generated, err := files()
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range generated {
		if got, err := os.ReadFile(filepath.Join(testenv.Root(), path)); err != nil || string(got) != want {
			t.Errorf("%s is stale or missing: run make generate", path)
		}
	}
}
