package logs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

var epoch = time.Date(2026, 8, 1, 12, 0, 0, 0, time.UTC)

const listenerDied = "Exception in thread nixl_handshake_listener:\nTraceback (most recent call last):\n  File \"s.py\", line 3, in _nixl_handshake_listener\n"

// brief lists a batch's events as cause×count.
func brief(batch model.LogBatch) string {
	var events []string
	for _, e := range batch.Events {
		name := string(e.Cause)
		if e.Cause == model.Undetermined {
			name = string(e.Kind)
		}
		if e.Old {
			name = "old " + name
		}
		events = append(events, fmt.Sprintf("%s×%d", name, e.Count))
	}
	return strings.Join(events, ", ")
}

// logged formats a record as vLLM does.
func logged(pid int, level string, lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "(Worker_TP0 pid=%d) %s 08-01 12:00:00 [worker.py:%d] %s\n", pid, level, len(lines[0]), line)
	}
	return text.String()
}

func expired(id string) string {
	return logged(1, "WARNING", "Releasing expired KV blocks for request "+id+" which were retrieved by 0 remote worker(s) before lease expired.")
}

func readLate(id string) string {
	return logged(1, "ERROR", "Potentially invalid KV blocks for unrecognized request "+id+" were retrieved by a decode worker. They may have expired.")
}

func prefixed(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+prefix) + "\n"
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
