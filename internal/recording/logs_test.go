package recording

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

func failureAt(second int) string {
	return start.Add(time.Duration(second)*time.Second).UTC().Format(time.RFC3339) + " stdout F NIXL compatibility hash mismatch\n"
}

// playedLog lists the starts of the first server in the order played, and gives its events and the longest time between rounds.
func playedLog(recording *Recording) (starts []int, events int, longest time.Duration) {
	var last time.Time
	for at, servers := range recording.Play() {
		longest, last = max(longest, at.Sub(cmp.Or(last, at))), at
		for _, batch := range servers[0].Log.Value {
			starts, events = append(starts, batch.Start), events+len(batch.Events)
		}
	}
	return slices.Compact(starts), events, longest
}

func TestEachStartHasItsFile(t *testing.T) {
	location := t.TempDir()
	writer := create(t, location)
	save := func(start int, transcript string) {
		must(t, writer.Log("d", model.Reading[[]model.LogBatch]{Time: time.Unix(1, 0), Value: []model.LogBatch{{Start: start, Transcript: []byte(transcript)}}}))
	}
	must(t, writer.Scrape("d", start, []byte(page(1))))
	save(0, "") // a start that said nothing must not be played after the others
	save(1, failureAt(10))
	save(1, failureAt(30))
	must(t, writer.Left("d", start.Add(40*time.Second)))
	must(t, writer.Server(model.Identity{Name: "d"}, nil, nil))
	save(1, failureAt(50))
	must(t, writer.Scrape("d", start.Add(45*time.Second), []byte(page(1))))

	if starts, events, _ := playedLog(open(t, location)); !slices.Equal(starts, []int{0, 1, 2}) || events != 3 {
		t.Errorf("played the starts %v, with %d events", starts, events)
	}
}

// The detectors forget an engine that no round has shown for five minutes.
func TestCrashLoopWithoutPagesIsPlayedWithoutGaps(t *testing.T) {
	_, events, longest := playedLog(open(t, files{"d/0.log": failureAt(0), "d/1.log": failureAt(900)}.folder(t)))
	if events != 2 || longest >= 5*time.Minute {
		t.Errorf("played %d events, with rounds up to %s apart", events, longest)
	}
}
