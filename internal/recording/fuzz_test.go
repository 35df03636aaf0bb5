package recording

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/report"
)

// everyFile is a recording with each kind of file. Its texts would clear a terminal.
func everyFile() files {
	recording := files{
		manifestFile:             `{"format":1,"node":"\u001b[2J","config":"thresholds: {hung_seconds: 20}"}`,
		"d/failed_scrapes.jsonl": `{"unix_ms":1800000020000,"failure":{"reason":"timeout","detail":"\u001b[2J"}}`,
		"d/engine.json":          `{"role":"decode","pool":"p","pod":{"name":"\u001b[2J","thresholds":{"min_requests":2}}}`,
		"d/cmdline":              "vllm\nserve\nm\n-tp\n2\n--kv-transfer-config\n{\"kv_connector\":\"NixlConnector\",\n\"kv_role\":\"kv_both\"}\n",
		"d/environ":              "UCX_TLS=tcp\nVLLM_NIXL_SIDE_CHANNEL_HOST=10.0.0.9\n",
	}
	for i, at := 0, start; i < 3; i, at = i+1, at.Add(40*time.Second) {
		recording[pageFile("d", int64(40*i))] = page(5000 * i)
		recording["d/0.log"] += at.UTC().Format(time.RFC3339) + " stdout F ERROR 01-15 08:00:00 [w.py:1] NIXL compatibility hash mismatch \x07\n"
		recording["d/reqs_to_send.rank1.tsv"] += fmt.Sprintf("%d\t2\t1\ta,b%%1B\t%d\t90,500\t%s\n", at.UnixMilli(), 100+40*i,
			`{"pid":7,"lease_ns":30000000000,"peers":["\u001b[2J"],"agents":{"a":"\u001b[2J"}}`)
		for name, value := range map[string]string{
			"d/sockets.jsonl": `{"pid":7,"listening":["127.0.0.1:8000"],"taken":["0.0.0.0:5600"]}`,
			"d/host.jsonl":    `{"addresses":["10.0.0.1"],"rdma":[{"name":"\u001b[2J"}],"verbs":0,"cuda":true,"lock_limit":65536}`,
			"d/network.jsonl": `{"processes":[{"pid":7,"devices":["\u001b[2J"],"tcp":{"receive_bytes":COUNT}}]}`,
			"d/trace.jsonl": `[{"pid":7,"durations":{"Buckets":[{"Bound":1,"Count":COUNT}],"Count":COUNT},"transports":{"tcp":COUNT},` +
				`"flows":[{"agent":"a","operation":"read","transfers":COUNT,"bytes":COUNT,"open":9,"oldest_open_ns":90000000000}]}]`,
			"_node/gpus.jsonl": `[{"uuid":"\u001b[2J","pids":[7],"links":[{"index":0,"state":"down"}],"pcie_replays":COUNT,"xids":{"74":COUNT}}]`,
			"_node/rdma.jsonl": `[{"device":"\u001b[2J","port":1,"state":"down","counters":{"link_downed":COUNT}}]`,
		} {
			recording[name] += fmt.Sprintf(`{"unix_ms":%d,"value":%s}`+"\n", at.UnixMilli(), strings.ReplaceAll(value, "COUNT", fmt.Sprint(1000*i)))
		}
	}
	return recording
}

// controlIn returns where JSON has a control character, escaped or not, or -1.
func controlIn(text string) int {
	text = strings.ReplaceAll(text, `\\`, "//")
	at := strings.IndexFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) })
	for _, escaped := range []string{`\u000`, `\u001`, `\b`, `\f`, `\n`, `\r`, `\t`} {
		at = max(at, strings.Index(text, escaped))
	}
	return at
}

// checkReplay runs the detectors on a recording. Whatever it holds, time moves on and the outcome can be printed.
func checkReplay(t *testing.T, recording *Recording) (findings int) {
	judge, last := detect.New(), time.Time{}
	var shown bytes.Buffer
	must(t, json.NewEncoder(&shown).Encode(recording.Damage))
	// Twice, as when two downloads of one node are given.
	incidents := (&Collection{Recordings: []*Recording{recording, recording}}).Incidents()
	if len(incidents) == 0 {
		return 0
	}
	for snapshot := range incidents[0].Snapshots() {
		at := snapshot.Time
		if !at.After(last) {
			t.Fatalf("%v comes after %v", at, last)
		}
		status, _ := judge.Next(snapshot)
		must(t, report.StatusJSON(&shown, status))
		for _, f := range status.Findings {
			if f.Summary == "" || f.Remedy == "" || f.RaisedAt.After(at) {
				t.Fatalf("at %v: %+v", at, f)
			}
		}
		last, findings = at, len(status.Findings)
	}
	if at := controlIn(shown.String()); at >= 0 {
		t.Errorf("a control character follows %q", shown.Bytes()[max(0, at-200):at])
	}
	return findings
}

func (f files) readInto(r *reader) (*Recording, error) {
	return r.only(func() error {
		for _, name := range slices.Sorted(maps.Keys(f)) {
			if err := r.readFile("r/"+name, strings.NewReader(f[name])); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *reader) only(walk func() error) (*Recording, error) {
	if err := r.take("r", walk); err != nil {
		return nil, err
	}
	return r.finish().only()
}

func TestEveryFileReachesTheDetectors(t *testing.T) {
	recording := open(t, everyFile().folder(t))
	checkUndamaged(t, recording)
	if n := checkReplay(t, recording); n < 3 {
		t.Errorf("only %d findings, so the fuzzers start far from the detectors", n)
	}
}

// FuzzFile replaces one file of a recording.
func FuzzFile(f *testing.F) {
	whole := everyFile()
	names := slices.Sorted(maps.Keys(whole))
	for i, name := range names {
		f.Add(uint8(i), whole[name])
	}
	f.Fuzz(func(t *testing.T, which uint8, content string) {
		changed, name := maps.Clone(whole), names[int(which)%len(names)]
		changed[name] = content
		if recording, err := changed.readInto(newReader(Options{})); err == nil {
			checkReplay(t, recording)
		} else if name != manifestFile {
			t.Errorf("a damaged %s lost the whole recording: %v", name, err)
		}
	})
}

// FuzzArchive also packs its input, since few changes to a packed file get past gzip.
func FuzzArchive(f *testing.F) {
	var seed bytes.Buffer
	writer := tar.NewWriter(&seed)
	for _, name := range []string{pageFile("r/d%2Fe", 0), pageFile("../"+strings.Repeat("é", 60), 5)} {
		_ = writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(page(1)))})
		_, _ = io.WriteString(writer, page(1))
	}
	_ = writer.Close()
	f.Add(seed.Bytes())
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	f.Fuzz(func(t *testing.T, archive []byte) {
		packed.Reset()
		packer.Reset(&packed)
		_, _ = packer.Write(archive)
		must(t, packer.Close())
		var pages []int
		for _, form := range [][]byte{archive, packed.Bytes()} {
			r := newReader(Options{})
			if recording, err := r.only(func() error { return r.archive("r", bytes.NewReader(form), 0) }); err == nil {
				checkReplay(t, recording)
				pages = append(pages, r.scrapes)
			}
		}
		if len(pages) == 2 && pages[0] != pages[1] {
			t.Errorf("%d pages, but %d once packed", pages[0], pages[1])
		}
	})
}

func FuzzFolderName(f *testing.F) {
	f.Add("llm/decode-0")
	f.Add("_node")
	f.Add("../%2F")
	f.Fuzz(func(t *testing.T, name string) {
		folder := folderName(name)
		if serverName(folder) != model.CleanLabel(name) || strings.Contains(folder, "/") || strings.HasPrefix(folder, ".") || folder == nodeFolder {
			t.Errorf("%q is kept in %q, and read as %q", name, folder, serverName(folder))
		}
	})
}

func FuzzStateLine(f *testing.F) {
	f.Add(`a, "b" 100%`, "engine\t1", 12.5, 40.0)
	f.Fuzz(func(t *testing.T, id, engine string, clock, deadline float64) {
		if id == "" || len(id)+len(engine) > 60 || math.IsNaN(clock) || math.IsInf(clock, 0) {
			return
		}
		want := model.RankState{
			HeldCount: 2, Overdue: 1, Clock: clock, Held: []model.HeldRequest{{ID: model.CleanLabel(id), Deadline: deadline}},
			Details: &model.ConnectorDetails{EngineID: model.CleanLabel(engine)},
		}
		line, err := stateLine(start, want)
		must(t, err)
		got, err := parseStateLine(strings.TrimSuffix(string(line), "\n"))
		if diff := cmp.Diff(want, got.value, cmpopts.EquateNaNs()); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", line, err, diff)
		}
	})
}
