package classify

import (
	"bytes"
	"cmp"
	"fmt"
	"time"
)

const (
	maxTranscriptBytes = 4 << 20
	// oldTags marks an old line. CRI allows more tags after the first.
	oldTags = "F:old"
)

var levelNames = map[level]string{levelAny: "INFO", levelWarning: "WARNING", levelError: "ERROR"}

// keep adds what is shown of a line to the transcript. It is written anew in vLLM's layout, since
// its wrappers may hold anything: a JSON record can have a field for the prompt.
func (c *Classifier) keep(l line) {
	if !c.transcribe {
		return
	}
	if len(c.batch.Transcript) >= maxTranscriptBytes {
		c.batch.Skipped.TranscriptLines++
		return
	}
	stream, tags, at := "stdout", "F", l.time.UTC()
	if l.stderr {
		stream = "stderr"
	}
	if l.old {
		tags = oldTags
	}
	text := fmt.Appendf(c.batch.Transcript, "%s %s %s ", at.Format("2006-01-02T15:04:05.000000000Z"), stream, tags)
	if l.source.origin != "" {
		text = fmt.Appendf(text, "[from/%s] ", l.source.origin)
	}
	switch {
	case l.source.rank != "":
		text = fmt.Appendf(text, "(Engine_DP%s pid=%s) ", l.source.rank, l.source.pid)
	case l.source.pid != "":
		text = fmt.Appendf(text, "(pid=%s) ", l.source.pid)
	}
	c.batch.Transcript = fmt.Appendf(text, "%s %s [%s] %s\n", levelNames[l.level], cmp.Or(l.clock, at.Format("01-02 "+time.TimeOnly)), l.source.site, l.shown)
}

// Redate puts a transcript's lines at the time of their reading. A recording's times go on evenly when
// the clock is set, and a container runtime's do not, so a replay would meet the lines hours off.
func Redate(transcript []byte, at time.Time) {
	stamp := at.UTC().Format("2006-01-02T15:04:05.000000000Z")
	for line := range bytes.Lines(transcript) {
		if bytes.IndexByte(line, ' ') == len(stamp) {
			copy(line, stamp)
		}
	}
}
