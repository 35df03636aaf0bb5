package classify

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
)

func TestStormOfPeersIsBoundedAndStillCounted(t *testing.T) {
	const failures = 30000
	c := New(builtin.Rules(), true)
	c.counted.Limit = 1000
	for i := range failures {
		id := strconv.Itoa(i)
		c.Feed([]byte(logged(i, "ERROR", failureLine("transfer_failed", "peer"+id, id, "host"+id))), epoch)
	}
	if len(c.traces) > maxTraces || len(c.bursts) > maxBursts {
		t.Errorf("holds %d tracebacks and %d bursts", len(c.traces), len(c.bursts))
	}
	batch, total := c.End(), 0
	for _, e := range batch.Events {
		total += e.Count
	}
	if total != failures || len(batch.Events) != maxPeerEvents+1 || batch.Skipped.Evicted < failures {
		t.Errorf("counted %d in %d events, and skipped %+v", total, len(batch.Events), batch.Skipped)
	}
	kept := bytes.Count(batch.Transcript, []byte("\n"))
	if len(batch.Transcript) > maxTranscriptBytes+2*unwrap.MaxMessageBytes || int64(kept)+batch.Skipped.TranscriptLines != failures || kept == failures {
		t.Errorf("the transcript has %d bytes in %d lines, and %d were left out", len(batch.Transcript), kept, batch.Skipped.TranscriptLines)
	}
}

func TestOldestExpiriesAreForgotten(t *testing.T) {
	c := New(builtin.Rules(), false)
	c.expired.Limit = 10
	for i := range 25 {
		c.Feed([]byte(expired(strconv.Itoa(i))), epoch)
	}
	c.Feed([]byte(readLate("0")+readLate("15")), epoch)
	batch := c.End()
	expect(t, batch, "read_after_expiry×1, unknown_request_notified×1, lease_expired×25")
	if batch.Skipped.Evicted != 10 {
		t.Errorf("skipped %+v", batch.Skipped)
	}
}

var criLine = regexp.MustCompile(`^(\d{4}-\S+) std(?:out|err) F(?::old)? `)

// FuzzClassifier checks that any bytes give clean events, however they are cut.
func FuzzClassifier(f *testing.F) {
	for _, logs := range wordings() {
		f.Add(logs[0], uint8(7))
		f.Add(prefixed("2026-08-01T12:00:00Z stderr F \x1b[1m", logs[len(logs)-1]), uint8(0))
		f.Add(fmt.Sprintf(`{"log":%q,"stream":"stdout"}`, logs[0]+"\n"), uint8(40))
	}
	for _, logs := range crashes() {
		f.Add(logs[0], uint8(7))
		f.Add(logs[len(logs)-1], uint8(7))
	}
	f.Fuzz(func(t *testing.T, text string, step uint8) {
		text = strings.ReplaceAll(text, "\x00", "")
		whole, pieces := New(builtin.Rules(), true), New(builtin.Rules(), true)
		whole.Feed([]byte(text), epoch)
		for piece := range slices.Chunk([]byte(text), int(step)+1) {
			pieces.Feed(piece, epoch)
		}
		batch := whole.End()
		if diff := cmp.Diff(batch, pieces.End()); diff != "" {
			t.Error(diff)
		}
		for _, e := range batch.Events {
			shown := strings.Join(slices.Concat(e.Lines, e.Requests, e.FailureTypes), "") + e.Peer.String() + e.LocalHash
			if _, remedy := catalogue.DescribeEvent(&e); e.Count < 1 || remedy == "" || len(e.Lines) == 0 || strings.ContainsFunc(shown, unicode.IsControl) {
				t.Errorf("got %+v", e)
			}
		}
		for line := range bytes.Lines(batch.Transcript) {
			if !criLine.Match(line) {
				t.Errorf("%q is not a CRI line", line)
			}
		}
	})
}

func BenchmarkOrdinaryLog(b *testing.B) {
	forms := map[string][]byte{"cri": sample(b, "healthy.log")}
	for line := range bytes.Lines(forms["cri"]) {
		stamp, record := criLine.FindSubmatch(line)[1], line[len(criLine.Find(line)):]
		text, err := json.Marshal(string(record))
		must(b, err)
		forms["plain"] = append(forms["plain"], record...)
		forms["coloured"] = append(forms["coloured"], "\x1b[0;36m"+strings.Replace(string(record), ")", ")\x1b[0;0m", 1)...)
		forms["docker"] = fmt.Appendf(forms["docker"], `{"log":%s,"stream":"stdout","time":"%s"}`+"\n", text, stamp)
	}
	for _, name := range []string{"plain", "coloured", "cri", "docker"} {
		b.Run(name, func(b *testing.B) {
			c, text := New(builtin.Rules(), false), bytes.Repeat(forms[name], 10)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				c.Feed(text, epoch)
			}
		})
	}
}

// reportHeap runs the steps, and reports the live heap after a tenth of them and at the end.
func reportHeap(b *testing.B, steps int, step func(i int) []byte) {
	report := func(unit string) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		b.ReportMetric(float64(stats.HeapAlloc)/1e6, unit)
	}
	for b.Loop() {
		c, total := New(builtin.Rules(), false), 0
		for i := range steps {
			text := step(i)
			c.Feed(text, epoch)
			total += len(text)
			if i == steps/10 {
				report("MB-heap-early")
			}
		}
		report("MB-heap-end")
		b.SetBytes(int64(total))
		c.End()
	}
}

// BenchmarkStorm feeds ten million lines, each pair about a new request, with no Flush.
func BenchmarkStorm(b *testing.B) {
	pair := expired("cmpl-%[1]d") + readLate("cmpl-%[1]d")
	reportHeap(b, 5e6, func(i int) []byte { return fmt.Appendf(nil, pair, i) })
}

// BenchmarkTracebackStorm repeats a real failed handshake.
func BenchmarkTracebackStorm(b *testing.B) {
	text := sample(b, "hash-mismatch.log")
	reportHeap(b, 1e6/bytes.Count(text, []byte("\n")), func(int) []byte { return text })
}

func BenchmarkHundredMegabyteLine(b *testing.B) {
	piece := bytes.Repeat([]byte("x"), 1e5)
	reportHeap(b, 1000, func(int) []byte { return piece })
}
