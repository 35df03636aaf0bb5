package logs

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/internal/model"
)

func eventsIn(text string) []model.LogEvent {
	c := NewClassifier(false)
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

// FuzzDictItems wants no request id, which a client chooses, to pose as a key.
func FuzzDictItems(f *testing.F) {
	f.Add(`', 'remote_host': 'elsewhere\`)
	f.Fuzz(func(t *testing.T, id string) {
		escaped := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(id)
		got := maps.Collect(dictItems("'request_id': '" + escaped + "', 'remote_port': 5600}"))
		if want := map[string]string{"request_id": escaped, "remote_port": "5600"}; !maps.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}

func FuzzWithoutSecrets(f *testing.F) {
	f.Add("ValueError: {'a': 1,", `}, "token": "b`)
	f.Fuzz(func(t *testing.T, before, after string) {
		if strings.Contains(before+after, "SECRET") {
			return
		}
		// The semicolon keeps the text before from making a value of the name.
		message := withoutSecrets(strings.Map(func(r rune) rune {
			if strings.ContainsRune(`'"[`, r) {
				return -1
			}
			return r
		}, before) + "; 'api_key': 'SECRET' " + after)
		if strings.Contains(message, "SECRET") {
			t.Errorf("got %q", message)
		}
	})
}

func TestWithoutSecrets(t *testing.T) {
	for message, want := range map[string]string{
		`ValueError: {'access_key': 'a b', 'secret_key': "c", 'bucket': 'kv'}`: `ValueError: {'access_key': '…', 'secret_key': "…", 'bucket': 'kv'}`,
		`{\"session_token\": \"abc\"} api_key=['a', 'b'] x`:                    `{\"session_token\": \"…\"} api_key=['…'…'…'] x`,
		"HF_TOKEN=a AWS_SECRET_ACCESS_KEY=b/c AWS_ACCESS_KEY_ID=d":             "HF_TOKEN=… AWS_SECRET_ACCESS_KEY=… AWS_ACCESS_KEY_ID=…",
		"--api-key a --hf-token=b, Authorization: Bearer c":                    "--api-key … --hf-token=…, Authorization: Bearer …",
		"OSError: redis://:pw@host:6379 is down":                               "OSError: redis://host:6379 is down",
		"non-default args: {'model': 'm', 'other': 'a'}":                       "non-default args:",
		"KeyError: 3 with rkey=0x1f, num_tokens=5; the key refused":            "KeyError: 3 with rkey=0x1f, num_tokens=5; the key refused",
	} {
		if got := withoutSecrets(message); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
