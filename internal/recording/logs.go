package recording

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/classify"
	"github.com/kvscope/kvscope/internal/model"
)

// This file reads N.log, an engine's output from one start, into timed batches of events.

var logFileName = regexp.MustCompile(`^(\d{1,6})\.log$`)

func logFile(start int) string { return strconv.Itoa(start) + ".log" }

// logReading has no time if the log's lines have none.
type logReading struct {
	at    time.Time
	batch model.LogBatch
}

const (
	// logTick is how often a log is taken to have been read, and logSettles how long its last lines take to become events.
	logTick, logSettles = time.Second, 4 * time.Second
	// maxLogEvents bounds the events of all logs, which take up to 10 kB of memory each.
	maxLogEvents = 200_000
)

func (r *reader) readLog(file string, open func() (io.ReadCloser, error)) (read []logReading, err error) {
	content, err := open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	start, _ := strconv.Atoi(logFileName.FindStringSubmatch(file)[1])
	classifier := classify.New(false)
	if err := classifier.SetPatterns(r.patterns); err != nil {
		return nil, err
	}
	keep := func(at time.Time, batch model.LogBatch) {
		if batch.Start = start; len(batch.Events) > 0 || len(read) == 0 {
			read, r.logEvents = append(read, logReading{at, batch}), r.logEvents+len(batch.Events)
		}
	}

	var now, flushed time.Time
	lines := bufio.NewReaderSize(decoded(content), 64<<10)
	for whole := true; err == nil && r.logEvents <= maxLogEvents; {
		var line []byte
		line, err = lines.ReadSlice('\n')
		if at, stamped := stampOf(line); whole && stamped && at.After(now) {
			if now.IsZero() {
				flushed = at.Add(-logTick)
			}
			for ; !flushed.Add(logTick).After(at) && flushed.Before(now.Add(logSettles)); flushed = flushed.Add(logTick) {
				keep(flushed.Add(logTick), classifier.Flush(flushed.Add(logTick)))
			}
			if now = at; at.Sub(flushed) > logTick {
				flushed = at
			}
		}
		classifier.Feed(line, now)
		if whole = !errors.Is(err, bufio.ErrBufferFull); !whole {
			err = nil
		}
	}
	keep(now, classifier.End())
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return read, err
}

// stampOf reads the time with which a CRI line begins.
func stampOf(line []byte) (time.Time, bool) {
	word, _, _ := bytes.Cut(line[:min(len(line), len(time.RFC3339Nano)+1)], []byte(" "))
	at, err := time.Parse(time.RFC3339Nano, string(word))
	millis := at.UnixMilli()
	return time.UnixMilli(millis), err == nil && millis >= minMillis && millis < maxMillis
}

// logTimes returns when the server's log had something to say. A fault in its last
// lines is given a moment more, to show whether anything came after it.
func (s *server) logTimes() []time.Time {
	const aftermath = 10 * time.Second
	var times []time.Time
	for _, reading := range s.log {
		if len(reading.batch.Events) == 0 {
			continue
		}
		if len(times) > 0 {
			times = append(times, bridge(times[len(times)-1], reading.at)...)
		}
		times = append(times, reading.at)
	}
	switch last := len(times) - 1; {
	case last < 0 && len(s.log) > 0 && len(s.scrapes) == 0 && len(s.tracks) == 0:
		return []time.Time{s.log[0].at}
	case last >= 0 && (len(s.scrapes) == 0 || s.scrapes[len(s.scrapes)-1].at.Before(times[last])):
		return append(times, times[last].Add(aftermath))
	default:
		return times
	}
}

// bridge returns rounds for a pause in a log, lest an engine that gives no pages
// while it loads seems to have left. A pause of hours is no such load.
func bridge(from, to time.Time) (times []time.Time) {
	const every, longest = 4 * time.Minute, time.Hour
	for at := from.Add(every); at.Before(to) && to.Sub(from) <= longest; at = at.Add(every) {
		times = append(times, at)
	}
	return times
}

// dateLog puts a log whose lines have no times at the server's last page, or before its next start.
func (s *server) dateLog() {
	latest := time.UnixMilli(minMillis)
	if len(s.scrapes) > 0 {
		latest = s.scrapes[len(s.scrapes)-1].at.Add(time.Millisecond)
	}
	slices.SortStableFunc(s.log, func(a, b logReading) int { return a.batch.Start - b.batch.Start })
	for i := range slices.Backward(s.log) {
		if reading := &s.log[i]; reading.at.IsZero() {
			reading.at = latest
		} else {
			latest = reading.at
		}
	}
}

func (p *player) advanceLog(now time.Time) {
	if len(p.log) == 0 {
		return
	}
	var batches []model.LogBatch
	for ; p.nextLog < len(p.log) && !p.log[p.nextLog].at.After(now); p.nextLog++ {
		batches = append(batches, p.log[p.nextLog].batch)
	}
	p.state.Log = model.Reading[[]model.LogBatch]{Value: batches, Time: now}
}
