package recording

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

func create(t *testing.T, location string) *Writer {
	t.Helper()
	writer, err := Create(location)
	must(t, err)
	return writer
}

// alone checks that nothing was written beside location.
func alone(t *testing.T, location string) {
	t.Helper()
	if entries, err := os.ReadDir(filepath.Dir(location)); err != nil || len(entries) != 1 {
		t.Errorf("want only %s, got %v, %v", filepath.Base(location), entries, err)
	}
}

func TestRoundTrip(t *testing.T) {
	command := engines.Parse(
		[]string{"vllm", "serve", "qwen", "-dp", "2", "--kv-transfer-config", "{\n\"kv_connector\": \"NixlConnector\"\n}"},
		[]string{"VLLM_NIXL_ABORT_REQUEST_TIMEOUT=90"}, nil)
	decode := model.Identity{Name: "d", Role: model.RoleDecode, Pool: "blue", Version: "0.28.0", Settings: command.Settings}

	for _, name := range []string{"folder", "r.tar.gz", "r.tgz"} {
		t.Run(name, func(t *testing.T) {
			location := filepath.Join(t.TempDir(), name)
			writer := create(t, location)
			must(t, writer.Server(decode, command.Argv, command.Environ))
			must(t, writer.Server(model.Identity{Name: "p"}, nil, nil))
			must(t, writer.Scrape("d", start, []byte(page(1))))
			must(t, writer.Scrape("p", start, []byte(page(2))))
			must(t, writer.Left("p", start.Add(time.Second)))
			must(t, writer.Left("d", start.Add(time.Second)))
			must(t, writer.Server(decode, command.Argv, command.Environ)) // it is back
			must(t, writer.Scrape("d", start.Add(5*time.Second), []byte(page(3))))
			must(t, writer.Close())
			if servers, pages := writer.Saved(); servers != 2 || pages != 3 {
				t.Errorf("saved %d servers and %d pages", servers, pages)
			}
			alone(t, location)

			recording := open(t, location)
			checkUndamaged(t, recording)
			checkPlay(t, recording, "0s d=1 p=2", "5s d=3")
			if diff := cmp.Diff(decode, firstIdentity(recording)); diff != "" {
				t.Errorf("identity (-want +got):\n%s", diff)
			}
		})
	}
}

func TestNamesSurvive(t *testing.T) {
	for _, name := range []string{"llm/decode-0", "[::1]:8000", "node:/run/v.sock", "..", "../out", "_node", "metrics", "a%2Fb", "解码"} {
		location := filepath.Join(t.TempDir(), "r")
		must(t, create(t, location).Scrape(name, start, []byte(page(1))))
		alone(t, location)
		checkPlay(t, open(t, location), "0s "+name+"=1")
	}
}

func TestCreateOverwritesNothing(t *testing.T) {
	folder := files{"used/file": "", "r.tar.gz": "", "killed.tgz.partial/file": ""}.folder(t)
	for name, want := range map[string]string{"used": "is not empty", "r.tar.gz": "exists already", "killed.tgz": "is not empty", "used/file": "not a directory"} {
		if _, err := Create(filepath.Join(folder, name)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Create(%s) = %v, want %q", name, err, want)
		}
	}
}

func TestFailedPackingKeepsTheFolder(t *testing.T) {
	location := filepath.Join(t.TempDir(), "r.tar.gz")
	writer := create(t, location)
	must(t, writer.Scrape("d", start, []byte(page(1))))
	must(t, os.WriteFile(location, nil, 0o600))
	if err := writer.Close(); err == nil || !strings.Contains(err.Error(), "stays in "+location+".partial") {
		t.Errorf("Close() = %v", err)
	}
	checkPlay(t, open(t, location+".partial"), "0s d=1")
}

func TestFailedWriteIsTriedAgain(t *testing.T) {
	location := t.TempDir()
	writer, decode := create(t, location), model.Identity{Name: "d", Role: model.RoleDecode}
	must(t, os.WriteFile(location+"/d", nil, 0o600))
	if writer.Server(decode, nil, nil) == nil {
		t.Fatal("a file in the folder's place gave no error")
	}
	must(t, os.Remove(location+"/d"))
	must(t, writer.Server(decode, nil, nil))
	must(t, writer.Scrape("d", start, []byte(page(1))))
	if got := firstIdentity(open(t, location)); got.Role != model.RoleDecode {
		t.Errorf("identity: %+v", got)
	}
}

func TestOnlyItsOwnerMayReadARecording(t *testing.T) {
	for _, name := range []string{"folder", "r.tar.gz"} {
		location := filepath.Join(t.TempDir(), name)
		writer := create(t, location)
		must(t, writer.Scrape("d", start, []byte(page(1))))
		must(t, writer.Log("d", model.Reading[[]model.LogBatch]{Time: start, Value: []model.LogBatch{{Transcript: []byte(failureAt(1))}}}))
		must(t, writer.Close())
		must(t, filepath.Walk(location, func(path string, info os.FileInfo, err error) error {
			if err == nil && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has the mode %s", path, info.Mode())
			}
			return err
		}))
	}
}
