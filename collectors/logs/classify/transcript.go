package classify

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/unwrap"
)

const (
	maxTranscriptBytes = 4 << 20
	stampLayout        = "2006-01-02T15:04:05.000000000Z"
)

var levelNames = map[unwrap.Level]string{unwrap.Info: "INFO", unwrap.Warning: "WARNING", unwrap.Error: "ERROR"}

// keep adds what is shown of a line, if anything, to the transcript. It is written anew in the layout
// of recordings, since its wrappers may hold anything: a JSON record can have a field for the prompt.
func (c *Classifier) keep(l *line) {
	if !c.transcribe || l.shown == "" {
		return
	}
	if len(c.batch.Transcript) >= maxTranscriptBytes {
		c.batch.Skipped.TranscriptLines++
		return
	}
	stream, tags, at := "stdout", "F", l.Time.UTC()
	if l.Stderr {
		stream = "stderr"
	}
	if l.Old {
		tags = unwrap.OldTags
	}
	text := fmt.Appendf(c.batch.Transcript, "%s %s %s ", at.Format(stampLayout), stream, tags)
	if l.Source.Origin != "" {
		text = fmt.Appendf(text, "[from/%s] ", l.Source.Origin)
	}
	switch {
	case l.Source.Rank != "":
		text = fmt.Appendf(text, "(Engine_DP%s pid=%s) ", l.Source.Rank, l.Source.PID)
	case l.Source.PID != "":
		text = fmt.Appendf(text, "(pid=%s) ", l.Source.PID)
	}
	c.batch.Transcript = fmt.Appendf(text, "%s %s [%s] %s\n", levelNames[l.Level], cmp.Or(l.Clock, at.Format("01-02 "+time.TimeOnly)), l.Source.Site, l.shown)
}

// Redate puts a transcript's lines at the time of their reading. A recording's times go on evenly when
// the clock is set, and a container runtime's do not, so a replay would meet the lines hours off.
func Redate(transcript []byte, at time.Time) {
	stamp := at.UTC().Format(stampLayout)
	for line := range bytes.Lines(transcript) {
		if bytes.IndexByte(line, ' ') == len(stamp) {
			copy(line, stamp)
		}
	}
}
