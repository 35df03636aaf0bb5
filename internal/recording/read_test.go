package recording

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/kvscope/kvscope/internal/model"
)

var start = time.Unix(1_800_000_000, 0)

// files maps paths to contents.
type files map[string]string

func page(promptTokens int) string { return fmt.Sprintf("vllm:prompt_tokens_total %d\n", promptTokens) }

func pageFile(engine string, second int64) string {
	return fmt.Sprintf("%s/metrics/%d.prom", engine, start.UnixMilli()+1000*second)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f files) folder(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range f {
		must(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o700))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	return root
}

func (f files) archive(t *testing.T) string {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "r.tar.gz")
	must(t, pack(f.folder(t), archive))
	return archive
}

// plainTar holds the files in order, as often as asked.
func (f files) plainTar(t *testing.T, times int) string {
	t.Helper()
	var content bytes.Buffer
	writer := tar.NewWriter(&content)
	for _, name := range slices.Repeat(slices.Sorted(maps.Keys(f)), times) {
		must(t, writer.WriteHeader(&tar.Header{Name: "./" + name, Size: int64(len(f[name]))}))
		_, err := writer.Write([]byte(f[name]))
		must(t, err)
	}
	must(t, writer.Close())
	return filepath.Join(files{"r.tar": content.String()}.folder(t), "r.tar")
}

func open(t *testing.T, location string) *Recording {
	t.Helper()
	recording, err := Open(location, Options{})
	must(t, err)
	return recording
}

// checkPlay wants a line for each step: the time, then each server's prompt tokens or why it is down.
func checkPlay(t *testing.T, recording *Recording, want ...string) {
	t.Helper()
	var got []string
	for at, servers := range recording.Play() {
		line := []string{at.Sub(start).String()}
		for _, server := range servers {
			if server.Metrics.Up() {
				line = append(line, fmt.Sprintf("%s=%v", server.Name, server.Metrics.Value[0].Counters[model.PromptTokens]))
			} else {
				line = append(line, fmt.Sprintf("%s=%s", server.Name, server.Metrics.Failure.Reason))
			}
		}
		got = append(got, strings.Join(line, " "))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("play (-want +got):\n%s", diff)
	}
}

func checkUndamaged(t *testing.T, recording *Recording) {
	t.Helper()
	if len(recording.Damage) > 0 || recording.Incomplete {
		t.Errorf("damage %q, incomplete: %v", recording.Damage, recording.Incomplete)
	}
}

func firstIdentity(recording *Recording) model.Identity {
	for _, servers := range recording.Play() {
		return servers[0].Identity
	}
	return model.Identity{}
}

// Recordings sit in bug reports for years: never change testdata/format-1.
func TestFormat1StaysReadable(t *testing.T) {
	recording := open(t, "testdata/format-1")
	checkUndamaged(t, recording)
	checkPlay(t, recording, "0s llm/decode-0=100 prefill=200", "5s llm/decode-0=300")
	want := model.Identity{Name: "llm/decode-0", Role: model.RoleDecode, Pool: "llm/qwen", Version: "0.28.0", Settings: &model.Settings{
		Adapter: "vllm",
		Model:   "qwen", Connectors: []model.Connector{{Name: "NixlConnector", Kind: model.ConnectorPull}}, ConnectorsKnown: true,
		AbortTimeout: 2 * time.Minute, TensorParallel: 2, PipelineParallel: 1, DataParallel: 1,
	}}
	if diff := cmp.Diff(want, firstIdentity(recording), cmpopts.IgnoreTypes(model.Setup{})); diff != "" {
		t.Errorf("identity (-want +got):\n%s", diff)
	}
}

func TestLayouts(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(page(2))
	must(t, err)
	wrapped := files{
		pageFile("take/d", 0): page(1), pageFile("take/d", 5): utf16,
		"take/truth.json": "{", "take/d/0.log": "text", "take/d/metrics/notes.txt": "text", "take/_node/cmdline": "quiet",
		"take/d/metrics/._1800000000000.prom": "\x00\x05",
	}
	folder := wrapped.folder(t)
	for name, location := range map[string]string{
		"folder":          folder + "/take",
		"wrapping folder": folder,
		"engine's folder": folder + "/take/d/",
		"metrics folder":  folder + "/take/d/metrics",
		"tar.gz":          wrapped.archive(t),
		"tar":             wrapped.plainTar(t, 1),
		"appended tar":    wrapped.plainTar(t, 3),
	} {
		t.Run(name, func(t *testing.T) {
			recording := open(t, location)
			checkUndamaged(t, recording)
			checkPlay(t, recording, "0s d=1", "5s d=2")
		})
	}
}

func TestOpenRefuses(t *testing.T) {
	crowd := files{}
	for i := range maxServers + 1 {
		crowd[fmt.Sprintf("%d/cmdline", i)] = ""
	}
	for _, tc := range []struct{ location, want string }{
		{t.TempDir() + "/missing", "no such file"},
		{files{"notes.txt": ""}.folder(t), "is not a recording"},
		{files{"r.zip": "PK\x03\x04"}.folder(t) + "/r.zip", "unpack any other archive"},
		{files{"r.tar.gz": "\x1f\x8b"}.folder(t) + "/r.tar.gz", "cut short"},
		{files{"recording.json": `{"format":2}`, pageFile("d", 0): page(1)}.archive(t), "it has format 2, and this kvscope reads up to 1"},
		{files{"deep/r.tar.xz": ""}.folder(t), "r.tar.xz: it was passed over"},
		{files{"deep/r.tar.gz": "Forbidden"}.folder(t), "holds no recording that can be read: r.tar.gz: not a folder"},
		{crowd.plainTar(t, 1), "more than 10000 engine folders"},
	} {
		if _, err := Open(tc.location, Options{}); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}

func TestDamage(t *testing.T) {
	for _, tc := range []struct {
		file, content, damage string
		incomplete            bool
	}{
		{pageFile("d", 5), "vllm:prompt_tokens_total 1\nvllm:prompt", "d: 1 of its scrapes cannot be read; the first is 1800000005000.prom: the page ends in", false},
		{"d/metrics/1800000005.prom", page(2), "not a Unix time in milliseconds", false},
		{pageFile("other", 0), "<html>", "other: 1 of its scrapes cannot be read", true},
		{"recording.json", "{", "recording.json: unexpected end", false},
		{"d/engine.json", `{"role":"decoder"}`, `d/engine.json: unknown role "decoder"`, true},
		{"d/cmdline", strings.Repeat("x", maxSettingBytes+1), "d/cmdline: it is larger than 1 MiB", true},
		{"d/cmdline", "vllm serve m --port 8000\n", "its entry 1 holds several arguments", true},
		{"d/cmdline", "vllm\nserve\n--kv-transfer-config {}\n", "its entry 3 holds several arguments", true},
		{"d/cmdline", "vllm\nserve\n--kv-transfer-config\n{\"kv_conn", "d: some of its settings are unknown", false},
	} {
		recording := open(t, files{pageFile("d", 0): page(1), tc.file: tc.content}.folder(t))
		if len(recording.Damage) != 1 || !strings.Contains(recording.Damage[0], tc.damage) || recording.Incomplete != tc.incomplete {
			t.Errorf("got %q, %v; want %q, %v", recording.Damage, recording.Incomplete, tc.damage, tc.incomplete)
		}
	}
}

func TestDamagedArchiveGivesWhatItHolds(t *testing.T) {
	pages := files{}
	for second := range 50 {
		pages[pageFile("d", int64(second))] = page(second)
	}
	whole, err := os.ReadFile(pages.archive(t))
	must(t, err)
	wrongSum := bytes.Clone(whole)
	wrongSum[len(whole)-8]++

	for name, content := range map[string][]byte{"cut short": whole[:len(whole)*3/4], "wrong checksum": wrongSum} {
		recording := open(t, files{"r.tgz": string(content)}.folder(t)+"/r.tgz")
		if !recording.Incomplete || !strings.Contains(recording.Damage[0], "cut short or damaged") || firstIdentity(recording).Name != "d" {
			t.Errorf("%s: damage %q, incomplete: %v", name, recording.Damage, recording.Incomplete)
		}
	}
}
