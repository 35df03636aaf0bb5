package classify

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/internal/model"
)

func eventsIn(text string) []model.LogEvent {
	c := New(builtin.Rules(), false)
	c.Feed([]byte(text), epoch)
	return c.End().Events
}

// FuzzFraming wants a line to mean the same however its container runtime wraps and splits it.
func FuzzFraming(f *testing.F) {
	f.Add(`r1 "é" \n`, uint8(9))
	f.Fuzz(func(t *testing.T, id string, step uint8) {
		const stamp = "2026-08-01T12:00:00Z"
		line := "Releasing expired KV blocks for request " + model.CleanLabel(id)
		var cri, docker strings.Builder
		record := func(text string) {
			quoted, _ := json.Marshal(text)
			fmt.Fprintf(&docker, `{"log":%s,"stream":"stdout","time":%q}`+"\n", quoted, stamp)
		}
		record("starting\n")
		for piece := range slices.Chunk([]rune(line), int(step)+1) {
			fmt.Fprintf(&cri, "%s stdout P %s\n%[1]s stderr F noise\n", stamp, string(piece))
			record(string(piece))
		}
		cri.WriteString(stamp + " stdout F \n")
		record("\n")
		want := eventsIn(stamp + " stdout F " + line + "\n")
		if len(want) != 1 {
			t.Fatalf("got %+v", want)
		}
		for _, framed := range []string{cri.String(), docker.String()} {
			if diff := cmp.Diff(want, eventsIn(framed)); diff != "" {
				t.Errorf("%s\n%s", framed, diff)
			}
		}
	})
}
