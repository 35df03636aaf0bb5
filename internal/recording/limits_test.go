package recording

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/testenv"
)

func TestTotalsAreRefusedByName(t *testing.T) {
	for want, fill := range map[string]func(*reader){
		"more than 500000 scrapes":           func(r *reader) { r.scrapes = maxScrapes },
		"more than 200000 bursts":            func(r *reader) { r.logEvents = maxLogEvents },
		"more than 1024 MiB in its .jsonl":   func(r *reader) { r.jsonBytes = maxJSONBytes },
		"list more than 20000000 entries":    func(r *reader) { r.held = maxHeld },
		"engine folders, or 64 MiB of setti": func(r *reader) { r.settingsBytes = maxSettingsBytes },
	} {
		r := newReader(Options{})
		fill(r)
		if _, err := everyFile().readInto(r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLongLinesAreNamed(t *testing.T) {
	long := strings.Repeat("1", maxLineBytes+1)
	for _, tc := range []struct{ file, content, want string }{
		{"d/reqs_to_send.tsv", long, "a line is longer than 16 MiB"},
		{"d/trace.jsonl", long, "a line is longer than 16 MiB"},
		{"d/trace.jsonl", strings.Repeat(",", maxCommas+1), "the limit is 250000"},
		{"d/trace.jsonl", strings.Repeat("[", 100_000), "exceeded max depth"},
	} {
		recording, err := files{pageFile("d", 0): page(1), tc.file: tc.content}.readInto(newReader(Options{}))
		must(t, err)
		if len(recording.Damage) != 1 || !strings.Contains(recording.Damage[0], tc.want) || !recording.Incomplete {
			t.Errorf("%s: got %q, want %q", tc.file, recording.Damage, tc.want)
		}
	}
}

func TestDamageIsListedOnlySoFar(t *testing.T) {
	damage := open(t, files{"d/engine.json": "{"}.plainTar(t, 500)).Damage
	if len(damage) != 101 || !strings.Contains(damage[100], "beyond the 100 parts") {
		t.Errorf("%d lines, the last %q", len(damage), damage[len(damage)-1])
	}
}

// endless repeats a text for ever, so a walk that reads on after its refusal never ends.
type endless struct{ text, rest []byte }

func (e *endless) Read(into []byte) (int, error) {
	if len(e.rest) == 0 {
		e.rest = e.text
	}
	n := copy(into, e.rest)
	e.rest = e.rest[n:]
	return n, nil
}

func tarHeader(t *testing.T, name string, size int64) []byte {
	var header bytes.Buffer
	must(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: name, Size: size}))
	return header.Bytes()
}

func gzipped(content []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(content)
	_ = writer.Close()
	return packed.Bytes()
}

func TestEndlessArchivesAreRefused(t *testing.T) {
	const newer = `{"format":2}`
	manifest := fmt.Appendf(tarHeader(t, manifestFile, 512), "%-512s", newer)
	for _, tc := range []struct {
		first, then []byte
		want        string
	}{
		{gzipped(tarHeader(t, "d/unknown", 1<<50)), gzipped(make([]byte, 8<<20)), "more than 500 times its size"},
		{manifest, tarHeader(t, "unknown", 0), "it has format 2"},
		{nil, tarHeader(t, strings.Repeat("d", 5000)+"/cmdline", 0), "longer than 4096 bytes"},
		{nil, tarHeader(t, "unknown", 0), "more than 1000000 files"},
	} {
		if testing.Short() && tc.first == nil {
			continue
		}
		r := newReader(Options{})
		err := r.archive("r", &counter{io.MultiReader(bytes.NewReader(tc.first), &endless{text: tc.then}), &r.packed}, 0)
		if _, refused := errors.AsType[refusal](err); !refused || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}

func TestSparseFileIsRefused(t *testing.T) {
	folder := files{"d/0.log": ""}.folder(t)
	must(t, os.Truncate(folder+"/d/0.log", 1<<40))
	archive := filepath.Join(t.TempDir(), "r.tar")
	must(t, exec.CommandContext(t.Context(), testenv.Program(t, "tar"), "--format=pax", "--sparse", "-cf", archive, "-C", folder, "d").Run())
	if _, err := Open(archive, Options{}); !errors.Is(err, errSwollen) {
		t.Errorf("got %v", err)
	}
}
