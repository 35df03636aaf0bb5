package classify

import (
	"bytes"
	"os/exec"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
)

// play feeds CRI lines as a follower would that polls at each multiple of the interval.
func play(text []byte, interval time.Duration) (events []model.LogEvent, transcript []byte) {
	c := New(builtin.Rules(), true)
	take := func(batch model.LogBatch) {
		events, transcript = append(events, batch.Events...), append(transcript, batch.Transcript...)
	}
	var now time.Time
	for line := range bytes.Lines(text) {
		stamp, _, _ := bytes.Cut(line, []byte(" "))
		written, _ := time.Parse(time.RFC3339Nano, string(stamp))
		if now.IsZero() {
			now = written.Truncate(interval)
		}
		for ; now.Before(written); now = now.Add(interval) {
			take(c.Flush(now))
		}
		c.Feed(line, now)
	}
	take(c.End())
	return events, transcript
}

func TestRealLogsCountRequestsAtAnyInterval(t *testing.T) {
	if testing.Short() {
		t.Skip("unpacks recordings")
	}
	for _, test := range []struct {
		recording, engine string
		want              map[model.Cause]int
	}{
		{"handshake-hash-mismatch", "decode", map[model.Cause]int{catalogue.CompatHashMismatch: 107}},
		{"block-size-mismatch", "decode", map[model.Cause]int{catalogue.TopologyMismatch: 60}},
		{"recompute-masked", "decode", map[model.Cause]int{catalogue.SideChannelLoopback: 105}},
		{"prefill-killed", "decode", map[model.Cause]int{catalogue.PeerDisconnected: 1}},
		{"read-after-expiry", "prefill", map[model.Cause]int{catalogue.ReadAfterExpiry: 83, catalogue.LeaseExpired: 90}},
	} {
		archive := testenv.Shared(t, "recordings/"+test.recording+".tar.xz")
		text, err := exec.CommandContext(t.Context(), testenv.Program(t, "tar"), "-xOf", archive, test.recording+"/"+test.engine+"/0.log").Output()
		must(t, err)
		for _, interval := range []time.Duration{100 * time.Millisecond, 5 * time.Second} {
			events, transcript := play(text, interval)
			got := map[model.Cause]int{}
			for _, e := range events {
				got[e.Cause] += e.Count
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("%s every %s:\n%s", test.recording, interval, diff)
			}
			again, _ := play(transcript, interval)
			if diff := cmp.Diff(events, again); diff != "" {
				t.Errorf("%s every %s, from its transcript:\n%s", test.recording, interval, diff)
			}
		}
	}
}
