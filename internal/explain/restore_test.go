package explain

import (
	"encoding/json"
	"fmt"
	"html"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/testenv"
)

var (
	stamped = eachLine(func(n int, line string) string { return fmt.Sprintf("2026-08-01T12:00:00.%06dZ %s", n, line) })
	asList  = variants["JSON list"]
)

func upsideDown(text string) string {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	slices.Reverse(lines)
	return strings.Join(lines, "\n") + "\n"
}

var exports = map[string]func(string) string{
	"escaped":         html.EscapeString,
	"escaped by name": replaced("&", "&amp;", `"`, "&quot;", "'", "&#x27;", "<", "&lt;", ">", "&gt;", "  ", " &nbsp;"),
	"newest first":    func(text string) string { return upsideDown(stamped(text)) },
	"a long list, newest first": func(text string) string {
		return asList(upsideDown(stamped(strings.Repeat("INFO: "+strings.Repeat("idle ", 40)+"\n", 700) + text + strings.Repeat("INFO: "+strings.Repeat("idle ", 40)+"\n", 700))))
	},
}

func checkExports(t *testing.T, name, text string) {
	want := outcome(explained(t, text))
	for export, change := range exports {
		if diff := cmp.Diff(want, outcome(explained(t, change(text)))); diff != "" {
			t.Errorf("%s, %s:\n%s", name, export, diff)
		}
	}
}

const withFrames = "ERROR 08-01 12:00:00 [w.py:3] Handshake with p1 failed\nTraceback (most recent call last):\n" +
	"  File \"w.py\", line 1, in _nixl_handshake\nzmq.error.Again: Resource temporarily unavailable\n"

func TestExports(t *testing.T) {
	checkExports(t, "a short log", expiry+withFrames+late)
	if got := explained(t, upsideDown(withFrames)); got.Findings()[0].Cause != "side_channel_timeout" || !strings.Contains(got.Notes()[0], "log is newest first") {
		t.Errorf("without times: got %+v, %q", got.Findings(), got.Notes())
	}
}

func TestExportsOfPastedLogs(t *testing.T) {
	logs, _ := filepath.Glob(testenv.Shared(t, "logs") + "/*.log")
	for _, path := range logs {
		text := read(t, path)
		if notes := explained(t, text).Notes(); len(notes) > 0 {
			t.Errorf("%s: %q", path, notes)
		}
		checkExports(t, filepath.Base(path), text)
	}
}

func TestEntityBeginsNoLine(t *testing.T) {
	text := "(APIServer pid=1) ERROR 08-01 12:00:00 [serving.py:311] ValueError: &quot;&quot;&#10;" + late
	if got := explained(t, text).Findings(); len(got) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestOnePodAfterAnotherIsNotNewestFirst(t *testing.T) {
	if got := explained(t, late+timeout); len(got.Notes()) > 0 || got.Findings()[0].Cause != "side_channel_timeout" {
		t.Errorf("got %+v, %q", got.Findings(), got.Notes())
	}
}

func TestALogTooLargeToTurnIsReadAsItIs(t *testing.T) {
	const lines = 66
	line := strings.Repeat("x", maxReversedBytes/64-1) + "\n"
	text, note := reversed(prepend(slices.Repeat([]string{line}, lines), strings.Lines("")))
	size := 0
	for piece := range text {
		size += len(piece)
	}
	if size != lines*len(line) || !strings.Contains(note, "larger than 64 MiB") {
		t.Errorf("read %d bytes, with the note %q", size, note)
	}
}

func TestEachLineMayBeAList(t *testing.T) {
	text := "It fails:\n" + asList(timeout+expiry) + "\n> " + asList(timeout+late)
	if got := explained(t, text).Findings(); len(got) != 3 || got[1].Cause != "read_after_expiry" {
		t.Errorf("got %+v", got)
	}
}

func TestAListThatIsCutShortGivesItsWholeRecords(t *testing.T) {
	list, _, _ := strings.Cut(asList(expiry+late+timeout), "Handshake")
	if got := explained(t, list).Findings(); len(got) != 2 || got[0].Cause != "read_after_expiry" {
		t.Errorf("got %+v", got)
	}
}

// restored returns the text that the classifier would be fed, or false if the input is refused.
func restored(input string) (string, bool) {
	reader, err := newLineReader(iotest.HalfReader(strings.NewReader(input)))
	if err != nil {
		return "", false
	}
	lines, _ := restore(reader.lines)
	return strings.Join(take(lines, 1<<20), ""), true
}

// FuzzList wants each record of a JSON list on a line of its own, whatever it holds.
func FuzzList(f *testing.F) {
	f.Add(`"},{\`, "[,]\n")
	f.Add("0", "\xe2“")
	f.Fuzz(func(t *testing.T, first, second string) {
		one, _ := json.Marshal(map[string]any{"line": first, "labels": []string{second, first}})
		two, _ := json.Marshal(map[string]string{"line": second})
		reader, err := newLineReader(iotest.HalfReader(strings.NewReader(fmt.Sprintf("[%s,%s]\n[a,b]", one, two))))
		must(t, err)
		want := []string{typed.Replace(string(one)) + "\n", typed.Replace(string(two)) + "\n", "[a,b]"}
		if got := slices.Collect(reader.lines); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// FuzzRestore wants nothing of plain text lost or changed but its order and its folds, unless it is a list or has entities.
func FuzzRestore(f *testing.F) {
	for _, change := range variants {
		f.Add(change(expiry))
	}
	f.Add(upsideDown(stamped(withFrames)))
	f.Add(html.EscapeString(asList(withFrames)))
	f.Add(folded(60)(strings.Repeat(expiry, 3)))
	f.Fuzz(func(t *testing.T, input string) {
		got, ok := restored(input)
		plain := !strings.ContainsFunc(input, func(r rune) bool { return r > '~' || r == '&' || r < ' ' && r != '\n' }) && !strings.Contains(input, `{"`)
		letters := func(text string) []byte {
			return slices.Sorted(slices.Values([]byte(strings.ReplaceAll(text, "\n", ""))))
		}
		if ok && plain && !slices.Equal(letters(input), letters(got)) {
			t.Errorf("%q became %q", input, got)
		}
	})
}
