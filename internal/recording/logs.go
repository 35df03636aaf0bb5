package recording

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/collectors/logs/classify"
	"github.com/kvscope/kvscope/internal/model"
)

// This file reads N.log, an engine's output from one start, into timed batches of events.

var logFileName = regexp.MustCompile(`^(\d{1,6})\.log$`)

func logFile(start int) string { return strconv.Itoa(start) + ".log" }

const (
	// logTick is how often a log is taken to have been read, and logSettles how long its last lines take to become events.
	logTick, logSettles = time.Second, 4 * time.Second
	// maxLogEvents bounds the events of all logs, which take up to 10 kB of memory each.
	maxLogEvents = 200_000
	// A longer line is fed in pieces of logBufferBytes.
	logBufferBytes = 64 << 10
)

// readLog leaves a batch without a time if the log's lines have none.
func (r *reader) readLog(s *server, file string, content io.Reader) (err error) {
	start, _ := strconv.Atoi(logFileName.FindStringSubmatch(file)[1])
	classifier := classify.New(builtin.Rules(), false)
	if err := classifier.SetPatterns(r.recording(path.Dir(s.folder)).config.LogPatterns()); err != nil {
		return err
	}
	before := len(s.log)
	keep := func(at time.Time, batch model.LogBatch) {
		batch.Start = start
		// The first batch is kept even if empty, to show that this start has a log.
		if len(batch.Events) > 0 || len(s.log) == before {
			s.log = append(s.log, timed[model.LogBatch]{at, batch})
			r.logEvents += len(batch.Events)
		}
	}

	// The lines' own times stand in for the clock: as they pass, the classifier is flushed as a live one would have been.
	var now, flushed time.Time
	lines := bufio.NewReaderSize(decoded(content), logBufferBytes)
	for atLineStart := true; err == nil && r.logEvents <= maxLogEvents; {
		var line []byte
		line, err = lines.ReadSlice('\n')
		if at, stamped := stampOf(line); atLineStart && stamped && at.After(now) {
			if now.IsZero() {
				flushed = at.Add(-logTick)
			}
			for !flushed.Add(logTick).After(at) && flushed.Before(now.Add(logSettles)) {
				flushed = flushed.Add(logTick)
				keep(flushed, classifier.Flush(flushed))
			}
			now = at
			if at.Sub(flushed) > logTick {
				flushed = at
			}
		}
		classifier.Feed(line, now)
		atLineStart = !errors.Is(err, bufio.ErrBufferFull)
		if !atLineStart {
			err = nil
		}
	}
	keep(now, classifier.End())
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// stampOf reads the time with which a CRI line begins.
func stampOf(line []byte) (time.Time, bool) {
	word, _, _ := bytes.Cut(line[:min(len(line), len(time.RFC3339Nano)+1)], []byte(" "))
	at, err := time.Parse(time.RFC3339Nano, string(word))
	millis := at.UnixMilli()
	return time.UnixMilli(millis), err == nil && isUnixMillis(millis)
}

// logTimes returns when the server's log had something to say. A fault in its last
// lines is given a moment more, to show whether anything came after it.
func (s *server) logTimes() []time.Time {
	const aftermath = 10 * time.Second
	var times []time.Time
	for _, reading := range s.log {
		if len(reading.value.Events) == 0 {
			continue
		}
		if len(times) > 0 {
			times = append(times, bridge(times[len(times)-1], reading.at)...)
		}
		times = append(times, reading.at)
	}
	switch last := len(times) - 1; {
	case last < 0 && len(s.log) > 0 && len(s.scrapes) == 0 && len(s.ranks) == 0:
		return []time.Time{s.log[0].at}
	case last >= 0 && s.scrapes.last().at.Before(times[last]):
		return append(times, times[last].Add(aftermath))
	default:
		return times
	}
}

// bridge returns rounds for a pause in a log. An engine serves no metrics while it loads, and after five
// minutes without a round it would seem to have left. A pause of hours is no such load.
func bridge(from, to time.Time) (times []time.Time) {
	const every, longest = 4 * time.Minute, time.Hour
	for at := from.Add(every); at.Before(to) && to.Sub(from) <= longest; at = at.Add(every) {
		times = append(times, at)
	}
	return times
}

// orderLog sorts the batches by time. A log whose lines have no times goes after the server's last scrape, or before its next start.
func (s *server) orderLog() {
	latest := time.UnixMilli(minMillis)
	if len(s.scrapes) > 0 {
		latest = s.scrapes.last().at.Add(time.Millisecond)
	}
	slices.SortStableFunc(s.log, func(a, b timed[model.LogBatch]) int { return a.value.Start - b.value.Start })
	for i := range slices.Backward(s.log) {
		if reading := &s.log[i]; reading.at.IsZero() {
			reading.at = latest
		} else {
			latest = reading.at
		}
	}
	s.log.sort()
}
