package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/model"
)

func TestReloadKeepsTheLastGoodConfig(t *testing.T) {
	const gone = ""
	path := filepath.Join(t.TempDir(), "kvscope.yml")
	save := func(content string) {
		err := os.WriteFile(path, []byte(content), 0o600)
		if content == gone {
			err = os.Remove(path)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	save("thresholds: {min_requests: 10}")
	file, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}

	for _, step := range []struct {
		name, content string
		changed       bool
		err           string
		inForce       float64
	}{
		{"untouched", "thresholds: {min_requests: 10}", false, "", 10},
		{"edited", "thresholds: {min_requests: 20}", true, "", 20},
		{"broken", "thresholds: {min_requests: x}", true, path + ": line 1", 20},
		{"still broken", "thresholds: {min_requests: x}", false, path + ": line 1", 20},
		{"removed", gone, true, "no such file", 20},
		{"huge", strings.Repeat("#", userfile.MaxBytes+1), true, "larger than 1 MiB", 20},
		{"restored", "thresholds: {min_requests: 20}", true, "", 20},
	} {
		save(step.content)
		changed, err := file.Reload()
		if changed != step.changed || (err == nil) != (step.err == "") || err != nil && !strings.Contains(err.Error(), step.err) {
			t.Errorf("%s: Reload() = %v, %v; want %v, %q", step.name, changed, err, step.changed, step.err)
		}
		var engine model.Engine
		file.Current().Apply(&engine, "", model.Access{})
		if got := engine.Policy.Thresholds.MinRequests; got != step.inForce || file.Loaded() != (step.err == "") {
			t.Errorf("%s: min_requests is %v, want %v; loaded: %v", step.name, got, step.inForce, file.Loaded())
		}
	}
}

func TestOpenTakesNoPathButNotAMissingFile(t *testing.T) {
	if file, err := Open(""); err != nil || !file.Loaded() || file.Current() == nil {
		t.Errorf("with no path: %v, %v", file, err)
	}
	if _, err := Open(filepath.Join(t.TempDir(), "missing.yml")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with a missing file: %v", err)
	}
}

func TestAFileThatIsEmptyForAMomentKeepsItsSettings(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kvscope.yml")
	if err := os.WriteFile(path, []byte("thresholds: {min_requests: 10}"), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	for reading, want := range []bool{false, true, false} {
		if changed, err := file.Reload(); changed != want || err != nil {
			t.Errorf("reading %d: Reload() = %v, %v", reading, changed, err)
		}
	}
}
