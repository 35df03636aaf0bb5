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

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

func TestLongLinesAreCutAndCounted(t *testing.T) {
	filler := strings.Repeat("x", 16<<10)
	for name, form := range map[string]struct{ piece, end string }{
		"plain":  {filler, "\n"},
		"CRI":    {"2026-08-01T12:00:00Z stdout P " + filler + "\n", "2026-08-01T12:00:00Z stdout F \n"},
		"Docker": {`{"log":"` + filler + `","stream":"stdout"}` + "\n", `{"log":"\n","stream":"stdout"}` + "\n"},
	} {
		c := New(false)
		for range 100 {
			c.Feed([]byte(form.piece), epoch)
		}
		held := cap(c.input.line.text) + cap(c.input.stdout.text)
		c.Feed([]byte(form.end+expired("r")), epoch)
		if batch := c.End(); held > 2*maxLineBytes || batch.Skipped != (model.LogSkips{LongLines: 1}) || brief(batch) != "lease_expired×1" {
			t.Errorf("%s: held %d bytes, and gave %+v", name, held, batch)
		}
	}
}

func TestStormOfPeersIsBoundedAndStillCounted(t *testing.T) {
	const failures = 30000
	c := New(true)
	c.counted.limit = 1000
	for i := range failures {
		id := strconv.Itoa(i)
		c.Feed([]byte(logged(i, "ERROR", failureLine("transfer_failed", "peer"+id, id, "host"+id))), epoch)
	}
	if len(c.traces) > maxTraces || len(c.bursts) > maxBursts || len(c.counted.newer)+len(c.counted.older) > 2000 {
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
	if len(batch.Transcript) > maxTranscriptBytes+2*maxMessageBytes || int64(kept)+batch.Skipped.TranscriptLines != failures || kept == failures {
		t.Errorf("the transcript has %d bytes in %d lines, and %d were left out", len(batch.Transcript), kept, batch.Skipped.TranscriptLines)
	}
}

func TestOldestExpiriesAreForgotten(t *testing.T) {
	c := New(false)
	c.expired.limit = 10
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
		whole, pieces := New(true), New(true)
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
			if _, partial, ok := parseCRI(line); !ok || partial {
				t.Errorf("%q is not a CRI line", line)
			}
		}
	})
}

// FuzzSieve checks that the sieve never hides a line from a pattern that matches it.
func FuzzSieve(f *testing.F) {
	f.Add(`(?i)remote (?:agent gone|peer lost)+ \d`, "a REMOTE peer lost 1")
	f.Add(`(handshake failed)?|timed out again`, "xx")
	f.Fuzz(func(t *testing.T, expression, text string) {
		regex, err := regexp.Compile(expression)
		// Unicode folds the Kelvin sign to k and the long s to s, which the sieve does not.
		if err != nil || !regex.MatchString(text) || strings.ContainsAny(text, "\u212a\u017f") {
			return
		}
		var s sieve
		if s.add(0, keywordsOf(expression)); len(s.candidates([]byte(text))) == 0 {
			t.Errorf("%q hides %q", keywordsOf(expression), text)
		}
	})
}

func BenchmarkOrdinaryLog(b *testing.B) {
	forms := map[string][]byte{"cri": sample(b, "healthy.log")}
	for line := range bytes.Lines(forms["cri"]) {
		r, _, _ := parseCRI(line)
		text, err := json.Marshal(string(r.text))
		must(b, err)
		forms["plain"] = append(forms["plain"], r.text...)
		forms["coloured"] = append(forms["coloured"], "\x1b[0;36m"+strings.Replace(string(r.text), ")", ")\x1b[0;0m", 1)...)
		forms["docker"] = fmt.Appendf(forms["docker"], `{"log":%s,"stream":"stdout","time":"%s"}`+"\n", text, r.stamp)
	}
	for _, name := range []string{"plain", "coloured", "cri", "docker"} {
		b.Run(name, func(b *testing.B) {
			c, text := New(false), bytes.Repeat(forms[name], 10)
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
		c, total := New(false), 0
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
