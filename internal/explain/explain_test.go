package explain

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func explained(t *testing.T, logs ...string) *Explainer {
	t.Helper()
	e, err := New(nil)
	must(t, err)
	for _, text := range logs {
		must(t, e.Read("log", strings.NewReader(text)))
	}
	return e
}

// outcome is all that is known of the faults but their times, which depend on the wrapper.
func outcome(e *Explainer) (events []model.LogEvent) {
	for _, f := range e.sorted() {
		f.First, f.Last = time.Time{}, time.Time{}
		events = append(events, f.LogEvent)
	}
	return events
}

func gzipped(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return packed.String()
}

func tarred(t *testing.T, text string) string {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	must(t, writer.AddFS(fstest.MapFS{"0.log": {Data: []byte(text)}}))
	must(t, writer.Close())
	return packed.String()
}

func wide(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
	return func(text string) string {
		encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
		return encoded
	}
}

func eachLine(change func(n int, line string) string) func(string) string {
	return func(text string) string {
		var changed strings.Builder
		for n, line := range strings.Split(strings.TrimSuffix(text, "\n"), "\n") {
			changed.WriteString(change(n, line) + "\n")
		}
		return changed.String()
	}
}

func around(before, after string) func(string) string {
	return eachLine(func(_ int, line string) string { return before + strings.TrimSuffix(line, "\r") + after })
}

func inJSON(format, end string) func(string) string {
	return eachLine(func(_ int, line string) string {
		quoted, _ := json.Marshal(line + end)
		return fmt.Sprintf(format, quoted)
	})
}

func folded(width int) func(string) string {
	return eachLine(func(_ int, line string) string {
		var rows []string
		for row := range slices.Chunk([]rune(strings.TrimSuffix(line, "\r")), width) {
			rows = append(rows, string(row))
		}
		return strings.Join(rows, "\n")
	})
}

func replaced(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

const stamp = "2026-08-01T12:00:00.123456789Z"

var variants = map[string]func(string) string{
	"gzip":              gzipped,
	"UTF-8 with a mark": func(text string) string { return "\ufeff" + text },
	"UTF-16LE":          wide(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16BE":          wide(unicode.BigEndian, unicode.UseBOM),
	"gzipped UTF-16":    func(text string) string { return gzipped(wide(unicode.LittleEndian, unicode.UseBOM)(text)) },
	"CR LF":             replaced("\n", "\r\n"),
	"CR":                replaced("\n", "\r"),
	"no last line end":  strings.TrimSpace,
	"double spaced":     replaced("\n", "\n\n"),
	"from a web page":   replaced(" ", "\u00a0", "'", "’"),
	"spaces collapsed":  eachLine(func(_ int, line string) string { return strings.Join(strings.Fields(line), " ") }),
	"in a bug report":   func(text string) string { return "It doesn't work:\n```text\n" + text + "```\nAny idea?\n" },
	"quoted":            around("> ", ""),
	"indented":          around("    ", "  "),
	"coloured":          around("\x1b[1;36m", "\x1b[0m"),
	"grep --color":      replaced("NIXL", "\x1b[01;31m\x1b[KNIXL\x1b[m\x1b[K", "KV", "\x1b[31mKV\x1b[0m"),
	"cat -v":            replaced("\x1b", "^[", "\r", "^M"),
	"ESC lost":          replaced("\x1b", ""),
	"grep -Hn":          eachLine(func(n int, line string) string { return fmt.Sprintf("decode.log:%d:%s", n+1, line) }),
	"kubectl":           around("[pod/decode-6d9f-q2wzt/vllm] "+stamp+" ", ""),
	"stern":             around("\x1b[32mdecode-6d9f-q2wzt\x1b[0m \x1b[33mvllm\x1b[0m ", ""),
	"stern -A -t":       around("llm decode-6d9f-q2wzt vllm "+stamp+" ", ""),
	"Compose":           around("vllm-decode-1  | ", ""),
	"Ray":               around("\x1b[36m(ServeReplica:llm:LLMServer pid=77, ip=10.0.0.7)\x1b[0m ", "\x1b[32m [repeated 7x across cluster] (Ray deduplicates logs by default.)\x1b[0m"),
	"journalctl":        around("Aug 01 12:00:00 gpu-1 vllm[4242]: ", ""),
	"journalctl -o iso": around("2026-08-01T12:00:00+0200 gpu-1 docker/vllm[4242]: ", ""),
	"srun --label":      around(" 3: ", ""),
	"torchrun":          around("[rank0]: ", ""),
	"unknown prefix":    eachLine(func(n int, line string) string { return fmt.Sprintf("<%d> 1785585600%03d\t%s", n%7, n, line) }),
	"CRI":               around(stamp+" stdout F ", ""),
	"CRI, split": eachLine(func(_ int, line string) string {
		return stamp + " stdout P " + line[:len(line)/2] + "\n" + stamp + " stderr F noise\n" + stamp + " stdout F " + line[len(line)/2:]
	}),
	"Docker":        inJSON(`{"log":%s,"stream":"stdout","time":"`+stamp+`"}`, "\n"),
	"Fluent Bit":    inJSON(`{"time":"`+stamp+`","log":%s,"kubernetes":{"pod_name":"decode-0"}}`, ""),
	"Elasticsearch": inJSON(`{"_index":"logs","_source":{"@timestamp":"`+stamp+`","message":%s}}`, ""),
	"OpenTelemetry": inJSON(`{"timeUnixNano":"1","body":{"stringValue":%s}}`, ""),
	"pretty JSON":   inJSON("  {\n    \"textPayload\": %s,\n    \"severity\": \"INFO\"\n  },", ""),
	"JSON list": func(text string) string {
		return "[" + strings.ReplaceAll(strings.TrimSpace(inJSON(`{"line":%s}`, "")(text)), "\n", ",") + "]"
	},
	"CSV": eachLine(func(_ int, line string) string {
		return `"` + stamp + `",decode-0,"` + strings.ReplaceAll(line, `"`, `""`) + `"`
	}),
	"journalctl -o export": around("_PID=4242\nMESSAGE=", "\n"),
	"JSON logging":         inJSON(`(EngineCore pid=5) {"asctime": "2026-08-01 12:00:00,123", "name": "vllm", "message": %s}`, ""),
	"journalctl -o json":   inJSON(`{"_PID":"4242","MESSAGE":%s,"PRIORITY":"6"}`, ""),
}

func TestPastedLogsAndTheirVariants(t *testing.T) {
	for _, name := range []string{"logs", "logs/unforeseen"} {
		folder := testenv.Shared(t, name)
		_, table, _ := strings.Cut(read(t, folder+"/expected.tsv"), "\n")
		for row := range strings.Lines(table) {
			columns := strings.Split(row, "\t")
			text := read(t, filepath.Join(folder, columns[0]+".log"))
			want, kind, cause := outcome(explained(t, text)), "none", "-"
			if len(want) > 0 {
				kind, cause = string(want[0].Kind), string(want[0].Cause)
			}
			if !slices.Contains(strings.Split(columns[1], "|"), kind) || columns[2] != "*" && !slices.Contains(strings.Split(columns[2], "|"), cause) {
				t.Errorf("%s: got %s/%s first", columns[0], kind, cause)
			}
			for name, change := range variants {
				if name == "JSON logging" && kind == string(model.TransferStopped) {
					continue // it would put an engine's tag on a router's line
				}
				if diff := cmp.Diff(want, outcome(explained(t, change(text)))); diff != "" {
					t.Errorf("%s, %s:\n%s", columns[0], name, diff)
				}
			}
		}
	}
}

func TestLogsCopiedFromATerminal(t *testing.T) {
	logs, _ := filepath.Glob(testenv.Shared(t, "logs") + "/*.log")
	for _, path := range logs {
		// Too few folds are not told from lines of equal length.
		text := strings.Repeat(read(t, path), 3)
		for _, width := range []int{80, 120, 157} {
			if diff := cmp.Diff(outcome(explained(t, text)), outcome(explained(t, folded(width)(text)))); diff != "" {
				t.Errorf("%s at %d columns:\n%s", path, width, diff)
			}
		}
	}
}

const (
	expiry  = "WARNING 08-01 12:00:00 [w.py:1] Releasing expired KV blocks for request r1 which were retrieved by 0 remote worker(s)\n"
	late    = "ERROR 08-01 12:00:09 [w.py:2] Potentially invalid KV blocks for unrecognized request r1 were retrieved by a decode worker.\n"
	timeout = "ERROR 08-01 12:00:00 [w.py:3] Handshake with p1 failed\nTraceback (most recent call last):\nzmq.error.Again: Resource temporarily unavailable\n"
)

func TestVariantsOfAShortLog(t *testing.T) {
	const text = expiry + timeout + late
	want := outcome(explained(t, text))
	if len(want) != 3 {
		t.Fatalf("got %+v", want)
	}
	for name, change := range variants {
		if diff := cmp.Diff(want, outcome(explained(t, change(text)))); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestRealRecordings(t *testing.T) {
	if testing.Short() {
		t.Skip("unpacks every recording")
	}
	// Each count is the number of distinct request ids in the log, where it has ids.
	faults := map[string]string{
		"block-size-mismatch":               "topology_mismatch×60 lease_expired×24",
		"cancellations-healthy":             "lease_expired×11",
		"decode-without-connector":          "connector_missing×70 lease_expired×32",
		"handshake-hash-mismatch":           "compat_hash_mismatch×107 lease_expired×69",
		"handshake-hash-mismatch-876312f0b": "compat_hash_mismatch×1 connector_crashed×1",
		"handshake-listener-dead":           "side_channel_listener_died×1 side_channel_loopback×61 lease_expired×26",
		"handshake-unreachable":             "side_channel_loopback×106 lease_expired×77",
		"partial":                           "lease_expired×21",
		"peer-frozen":                       "read_after_expiry×8 lease_expired×8",
		"prefill-killed":                    "peer_disconnected×1",
		"read-after-expiry":                 "read_after_expiry×83 lease_expired×90",
		"recompute-masked":                  "side_channel_loopback×105 lease_expired×76",
		"side-channel-port-in-use":          "side_channel_port_in_use×1",
		"silent-zero-drop":                  "lease_expired×63",
		"stranded":                          "lease_expired×63",
		"stranded-behind-renewed-lease":     "lease_expired×22",
		"stranded-traffic-stops":            "lease_expired×24",
		"stranded-traffic-stops-876312f0b":  "lease_expired×19",
		"wrong-notif-id":                    "unknown_request_notified×97 lease_expired×61",
	}
	archives, _ := filepath.Glob(testenv.Shared(t, "recordings") + "/*.tar.xz")
	if len(archives) < len(faults) {
		t.Fatalf("there are only %d recordings", len(archives))
	}
	for _, archive := range archives {
		text, err := exec.CommandContext(t.Context(), testenv.Program(t, "tar"), "-xOf", archive, "--wildcards", "*.log").Output()
		must(t, err)
		var got []string
		for _, event := range outcome(explained(t, string(text))) {
			got = append(got, fmt.Sprintf("%s×%d", event.Cause, event.Count))
		}
		if name := strings.TrimSuffix(filepath.Base(archive), ".tar.xz"); strings.Join(got, " ") != faults[name] {
			t.Errorf("%s: got %s, want %q", name, got, faults[name])
		}
	}
}

func TestStderrRepeatsTheFailuresOfStdout(t *testing.T) {
	const reason = "(EngineCore pid=7) RuntimeError: NIXL compatibility hash mismatch. Local: aa, Remote: bb.\n"
	stdout := func(request string) string {
		return reason + "(EngineCore pid=7) ERROR 12-29 03:52:09 [base_worker.py:939] NIXL transfer failure: handshake_failed | " +
			"Context: {'failure_type': 'handshake_failed', 'request_id': '" + request + "'}\n"
	}
	for name, test := range map[string]struct {
		logs []string
		want int
	}{
		"stdout first":    {[]string{stdout("a"), reason}, 1},
		"stderr first":    {[]string{reason, stdout("a")}, 1},
		"two engines":     {[]string{stdout("a"), reason, stdout("b"), reason}, 2},
		"only the stderr": {[]string{reason, reason}, 2},
	} {
		if events := outcome(explained(t, test.logs...)); len(events) != 1 || events[0].Count != test.want {
			t.Errorf("%s: got %+v, want a count of %d", name, events, test.want)
		}
	}
}

func TestTextPutsTheRootCauseFirst(t *testing.T) {
	text := explained(t, expiry, timeout+late).Text()
	rest := text
	for _, part := range []string{
		"Root cause: handshake_failed / side_channel_timeout", "1 time in log.", "Peer: p1", "> zmq.error.Again", "Next: On the peer",
		"Also: blocks_stranded / read_after_expiry (critical)", "Answers that may be wrong: r1", "Next: ",
		"Probably a symptom: blocks_stranded / lease_expired\n  1 request in log.\n",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		if !found {
			t.Fatalf("%q is missing, or out of order, in:\n%s", part, text)
		}
	}
}

func TestARootCauseIsNeverMilderThanWhatComesAfterIt(t *testing.T) {
	const noGID = "W0801 12:00:00.551208  1904 rdma_context.cpp:1132] GID is NULL, please check your GID index by specifying MC_GID_INDEX\n"
	for text, want := range map[string]string{
		noGID:                 "roce_gid_missing warning",
		noGID + expiry:        "roce_gid_missing warning, lease_expired warning",
		noGID + timeout:       "roce_gid_missing critical, side_channel_timeout critical",
		noGID + expiry + late: "read_after_expiry critical, roce_gid_missing warning, lease_expired warning",
	} {
		e := explained(t, text)
		var got []string
		for _, f := range e.Findings() {
			got = append(got, fmt.Sprint(f.Cause, " ", f.Severity))
		}
		headline, _, _ := strings.Cut(e.Text(), "\n")
		if first := e.Findings()[0]; strings.Join(got, ", ") != want || !strings.HasSuffix(headline, fmt.Sprintf("%s (%s)", first.Cause, first.Severity)) {
			t.Errorf("got %q under %q, want %q", got, headline, want)
		}
	}
}

func TestWhatIsNotALog(t *testing.T) {
	noise := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for input, want := range map[string]string{
		string(noise):                         "not text",
		gzipped(string(noise)):                "not text",
		"\x7fELF\x02\x01\x01\x00\x00\x00\x00": "not text",
		"\x1f\x8b":                            "gzip",
		"PK\x03\x04":                          "not text",
		gzipped(tarred(t, expiry)):            "not text",
		wide(unicode.LittleEndian, unicode.IgnoreBOM)(expiry): "with a byte-order mark",
		wide(unicode.BigEndian, unicode.IgnoreBOM)(expiry):    "with a byte-order mark",
	} {
		if err := explained(t).Read("log", strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", input, err, want)
		}
	}
}

func TestCutGzipIsExplainedAsFarAsItGoes(t *testing.T) {
	e, packed := explained(t), gzipped(expiry+timeout)
	if err := e.Read("log", strings.NewReader(packed[:len(packed)-6])); !errors.Is(err, ErrCutShort) || len(e.Findings()) != 2 {
		t.Errorf("got %v and %+v", err, e.Findings())
	}
}
