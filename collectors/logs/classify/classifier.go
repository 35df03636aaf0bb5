package classify

import (
	"bytes"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// Classifier turns the bytes of one engine's log into events, in bounded memory.
// It reads no clock, so the same calls give the same events. It is not safe for
// concurrent use.
type Classifier struct {
	table      *table
	transcribe bool
	// reading is set for a pasted log.
	reading *reading
	input   Stream
	// now is when the bytes in hand arrived.
	now   time.Time
	plain []byte
	// lines counts the lines read, and up to attentiveUntil all are parsed.
	lines, attentiveUntil int64

	authors    authors
	traces     []*trace
	backtraces []*backtrace
	bursts     []*burst
	// fates has how each writer's last traceback ended, for one that is chained to it.
	fates            recent[source, scope]
	failedHandshakes recent[source, struct{}]
	locations        recent[string, location]
	streaks          map[source]streak
	// errorRuns and onlyCaches are by origin. An engine whose connectors are all caches has no peer to fail with.
	errorRuns  recent[string, *errorRun]
	onlyCaches recent[string, bool]
	// noFabricMemory is the line in which UCX said so.
	noFabricMemory string
	// expired and counted hold request ids.
	expired, counted recent[uint64, struct{}]
	addresses        recent[string, string]
	// titles has the title of the protocol table that each thread is printing.
	titles recent[source, string]

	batch model.LogBatch
}

// New returns a Classifier for a running engine, which passes on only what is
// known to be safe. With transcribe, its batches hold that of the lines that it recognised.
func New(transcribe bool) *Classifier {
	c := &Classifier{table: builtIn(), transcribe: transcribe}
	c.input.classifier = c
	c.forget()
	return c
}

// NewForPaste returns a Classifier for logs that are read back to their owner. It quotes
// lines whole, knows the routers' too, and accounts for what it could not judge.
func NewForPaste() *Classifier {
	c := New(false)
	c.reading = &reading{}
	return c
}

// SetPatterns replaces the operator's patterns. It costs little when they have not changed.
func (c *Classifier) SetPatterns(patterns []model.LogPattern) error {
	if slices.Equal(patterns, c.table.patterns) {
		return nil
	}
	t, err := newTable(patterns)
	if err == nil {
		c.table = t
	}
	return err
}

// Feed reads the next bytes of the log, which arrived at now. They may end anywhere.
func (c *Classifier) Feed(data []byte, now time.Time) {
	c.now = now
	c.input.Feed(data)
}

// NewStream returns a Stream for one more file of the same log.
func (c *Classifier) NewStream() *Stream { return &Stream{classifier: c} }

// SetTime says when the bytes that its streams are fed next arrived.
func (c *Classifier) SetTime(now time.Time) { c.now = now }

// Skipped returns the counts that go out with the next batch, for the reader of its files to add to.
func (c *Classifier) Skipped() *model.LogSkips { return &c.batch.Skipped }

// Flush returns the events that are complete at now, each of them once. A failure
// waits a second for its repeats, and a traceback three for its last line.
func (c *Classifier) Flush(now time.Time) model.LogBatch {
	c.now = now
	c.abandonTraces(func(t *trace) bool { return now.Sub(t.heard) >= tracePatience })
	c.abandonBacktraces(func(b *backtrace) bool { return now.Sub(b.heard) >= tracePatience })
	c.authors.expire(now)
	for _, b := range c.bursts {
		if b.event.Old || now.Sub(b.waitingSince) >= settle {
			c.report(b)
		}
	}
	c.bursts = slices.DeleteFunc(c.bursts, func(b *burst) bool { return now.Sub(b.heard) >= linger })
	return c.takeBatch()
}

// End is Flush for a log that has ended: nothing waits any longer. More may be fed
// afterwards, and the request ids seen so far are still known then.
func (c *Classifier) End() model.LogBatch {
	c.input.End()
	c.abandonTraces(func(*trace) bool { return true })
	c.abandonBacktraces(func(*backtrace) bool { return true })
	for _, b := range c.bursts {
		c.report(b)
	}
	c.bursts = nil
	return c.takeBatch()
}

// EndPaste is End for one of several pasted logs: the next may be another engine's.
func (c *Classifier) EndPaste() model.LogBatch {
	last := c.End()
	c.batch.Facts = model.LogFacts{}
	c.forgetWriters()
	return last
}

// Restart is End for an engine that starts anew: it returns the last batch of the
// start before, and forgets all that was learnt from it.
func (c *Classifier) Restart() model.LogBatch {
	last := c.End()
	c.forget()
	c.batch.Start++
	return last
}

func (c *Classifier) forget() {
	const maxRequests, maxPeers, maxThreads, maxFrames = 1 << 16, 1 << 10, 1 << 6, 1 << 8
	c.traces, c.backtraces, c.bursts, c.batch.Events, c.batch.Facts = nil, nil, nil, nil, model.LogFacts{}
	c.forgetWriters()
	c.expired = recent[uint64, struct{}]{limit: maxRequests}
	c.counted = recent[uint64, struct{}]{limit: maxRequests}
	c.addresses = recent[string, string]{limit: maxPeers}
	c.locations = recent[string, location]{limit: maxFrames}
	c.titles = recent[source, string]{limit: maxThreads}
}

// forgetWriters drops what holds only within one log.
func (c *Classifier) forgetWriters() {
	c.authors, c.streaks, c.noFabricMemory = newAuthors(), map[source]streak{}, ""
	c.fates = recent[source, scope]{limit: maxWriters}
	c.failedHandshakes = recent[source, struct{}]{limit: maxWriters}
	c.errorRuns = recent[string, *errorRun]{limit: maxWriters}
	c.onlyCaches = recent[string, bool]{limit: maxWriters}
}

func (c *Classifier) takeBatch() model.LogBatch {
	batch := c.batch
	c.batch = model.LogBatch{Start: batch.Start, Facts: batch.Facts}
	batch.Facts.EngineIDs = slices.Clone(batch.Facts.EngineIDs)
	batch.Reading = c.reading.take()
	slices.SortStableFunc(batch.Events, catalogue.CompareCauses)
	return batch
}

// wants reports whether a line is worth parsing.
func (c *Classifier) wants(text []byte) bool {
	if c.lines <= c.attentiveUntil {
		return true
	}
	for _, i := range c.table.sieve.candidates(text) {
		// A healthy engine prints its figures all day.
		if i == noRule || c.table.entries[i].role != figures || len(c.streaks) > 0 || !readInterval(string(text)).healthy() {
			return true
		}
		c.reading.recognised(c.table.entries[i].about)
	}
	// The errors of C++ libraries have no word in common, only a file's name.
	if c.reading != nil && bytes.Contains(text, []byte(".cpp:")) {
		return true
	}
	// journald gives a line that has colours as a list of numbers, which hides the keywords.
	return bytes.HasPrefix(text, []byte("{")) && (bytes.Contains(text, []byte(`"MESSAGE":[`)) || bytes.Contains(text, []byte(`"level":"error"`)))
}

func (c *Classifier) read(r record, notBefore time.Time) {
	c.lines++
	// grep --color puts its codes inside a keyword.
	coloured := bytes.IndexByte(r.text, escape) >= 0
	if !coloured && !c.wants(r.text) {
		return
	}
	c.plain = appendPlain(c.plain[:0], r.text)
	if coloured && !c.wants(c.plain) {
		return
	}
	l := line{time: c.now, stderr: r.stderr, old: r.old}
	if len(r.stamp) > 0 {
		l.set("time", string(r.stamp))
		l.stamp = l.time
		if l.time.Before(notBefore) {
			return
		}
	}
	parseLines(l, string(c.plain), maxWrappers, c.classify)
}
