package unwrap

import (
	"slices"
	"strings"
	"testing"
)

func TestLongLinesAreCutAndCounted(t *testing.T) {
	filler := strings.Repeat("x", 16<<10)
	for name, form := range map[string]struct{ piece, end string }{
		"plain":  {filler, "\n"},
		"CRI":    {"2026-08-01T12:00:00Z stdout P " + filler + "\n", "2026-08-01T12:00:00Z stdout F \n"},
		"Docker": {`{"log":"` + filler + `","stream":"stdout"}` + "\n", `{"log":"\n","stream":"stdout"}` + "\n"},
	} {
		var messages []string
		log := &Log{Parser: NewParser(), Wants: func([]byte) bool { return true }, Yield: func(l Line) { messages = append(messages, l.Message) }}
		s := Stream{Log: log}
		for range 100 {
			s.Feed([]byte(form.piece))
		}
		held := cap(s.line.text) + cap(s.pieces[0].text)
		s.Feed([]byte(form.end + "next\n"))
		if held > 2*MaxLineBytes || log.LongLines != 1 || !slices.Equal(messages, []string{filler[:MaxMessageBytes], "next"}) {
			t.Errorf("%s: held %d bytes, counted %d, and gave %.20q", name, held, log.LongLines, messages)
		}
	}
}
