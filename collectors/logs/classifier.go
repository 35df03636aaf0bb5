package logs

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// Classifier turns the bytes of one engine's log into events, in bounded memory.
// It reads no clock, so the same calls give the same events. It is not safe for
// concurrent use.
type Classifier struct {
	table      *table
	transcribe bool
	input      stream
	// now is when the bytes in hand arrived.
	now   time.Time
	plain []byte

	traces []*trace
	bursts []*burst
	// expired and counted hold request ids.
	expired, counted recent[uint64, struct{}]
	addresses        recent[string, string]
	// titles has the title of the protocol table that each thread is printing.
	titles recent[source, string]

	batch model.LogBatch
}

// NewClassifier returns a Classifier that knows the built-in lines. With
// transcribe, its batches hold the lines that it recognised.
func NewClassifier(transcribe bool) *Classifier {
	c := &Classifier{table: builtIn(), transcribe: transcribe}
	c.input.classifier = c
	c.forget()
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
	c.input.write(data)
}

// Flush returns the events that are complete at now, each of them once. A failure
// waits a second for its repeats, and a traceback three for its last line.
func (c *Classifier) Flush(now time.Time) model.LogBatch {
	c.now = now
	c.abandonTraces(func(t *trace) bool { return now.Sub(t.heard) >= tracePatience })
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
	c.input.end()
	c.abandonTraces(func(*trace) bool { return true })
	for _, b := range c.bursts {
		c.report(b)
	}
	c.bursts = nil
	return c.takeBatch()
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
	const maxRequests, maxPeers, maxThreads = 1 << 16, 1 << 10, 1 << 6
	c.traces, c.bursts, c.batch.Events, c.batch.Facts = nil, nil, nil, model.LogFacts{}
	c.expired = recent[uint64, struct{}]{limit: maxRequests}
	c.counted = recent[uint64, struct{}]{limit: maxRequests}
	c.addresses = recent[string, string]{limit: maxPeers}
	c.titles = recent[source, string]{limit: maxThreads}
}

func (c *Classifier) takeBatch() model.LogBatch {
	batch := c.batch
	c.batch = model.LogBatch{Start: batch.Start, Facts: batch.Facts}
	batch.Facts.EngineIDs = slices.Clone(batch.Facts.EngineIDs)
	slices.SortStableFunc(batch.Events, model.CompareCauses)
	return batch
}

// wants reports whether a line is worth parsing.
func (c *Classifier) wants(text []byte) bool {
	for _, i := range c.table.sieve.candidates(text) {
		// A healthy engine prints its throughput all day.
		if c.table.entries[i].role != throughput || slow(string(text)) {
			return true
		}
	}
	if len(c.traces) > 0 && (bytes.Contains(text, []byte("rror")) || bytes.Contains(text, []byte("Exception"))) {
		return true
	}
	// journald gives a line that has colours as a list of numbers, which hides the keywords.
	return bytes.HasPrefix(text, []byte("{")) && bytes.Contains(text, []byte(`"MESSAGE":[`))
}

func (c *Classifier) read(r record, notBefore time.Time) {
	// grep --color puts its codes inside a keyword.
	coloured := bytes.IndexByte(r.text, escape) >= 0
	if !coloured && !c.wants(r.text) {
		return
	}
	if c.plain = appendPlain(c.plain[:0], r.text); coloured && !c.wants(c.plain) {
		return
	}
	l := line{time: c.now, stderr: r.stderr, old: r.old}
	if len(r.stamp) > 0 {
		if l.set("time", string(r.stamp)); l.time.Before(notBefore) {
			return
		}
	}
	parseLines(l, string(c.plain), maxWrappers, c.classify)
}

func (c *Classifier) classify(l line) {
	if l.old {
		l.time = c.now // a replay must meet it when kvscope did, and not days before the first page
	}
	m := c.table.find(l)
	if c.endTrace(l, m) || m == nil {
		return
	}
	if m.role == heading || m.role == traceback {
		// What stands before these is a prefix that is not known.
		l.message = l.message[m.spans[0]:]
	}
	if m.redact != nil {
		l.message = m.redact(l.message)
	}
	if c.act(l, m) {
		c.keep(l)
	}
}

// act does what the rule's role asks, and reports whether the line had an effect.
func (c *Classifier) act(l line, m *match) bool {
	switch m.role {
	case fault, aftermath:
		c.merge(failureOf(l, m), c.now)
	case heading:
		c.openTrace(l, m)
	case traceback, frame:
		return c.extendTrace(l, m)
	case expiry, unrecognized:
		c.merge(c.correlate(failureOf(l, m)), c.now)
	case tableTitle:
		c.batch.Skipped.Evicted += c.titles.put(l.source, model.CleanText(m.group("operation"), maxEvidenceBytes))
	case tableRow:
		return c.readTableRow(l, m)
	case throughput:
		if !slow(l.message) {
			return false
		}
		c.merge(failureOf(l, m), c.now)
	case fact:
		c.learn(m)
	case launch:
		// A file that is appended to may hold earlier runs, whose faults have gone with them.
		if l.old {
			c.forget()
		}
		return l.old
	default:
		return false
	}
	return true
}

// correlate remembers an expiry, and recognises a read that comes after one.
func (c *Classifier) correlate(f failure) failure {
	if f.request == "" {
		return f
	}
	key := hashRequest("", f.request)
	if f.rule.role == expiry {
		c.batch.Skipped.Evicted += c.expired.put(key, struct{}{})
	} else if _, expired := c.expired.get(key); expired {
		f.event.Cause = model.ReadAfterExpiry
	}
	return f
}

var gpuTransfer = regexp.MustCompile(`remote memory (?:read|write) .*(?:cuda|rocm|ze-device|GPU)`)

// readTableRow takes a row whose title was left out to be about GPU memory: it was pasted for a reason.
func (c *Classifier) readTableRow(l line, m *match) bool {
	f := failureOf(l, m)
	if title, known := c.titles.get(l.source); known {
		if !gpuTransfer.MatchString(title) {
			return false
		}
		f.lines = slices.Insert(f.lines, 0, evidence{text: title})
	}
	c.merge(f, c.now)
	return true
}

// slow tells TCP from RDMA and NVLink. Small transfers are slow on any of them.
func slow(message string) bool {
	const largeMB, slowMBPerSecond = 64, 1000
	size, _ := figure(message, "Avg MB per transfer")
	speed, known := figure(message, "Throughput (MB")
	return size >= largeMB && known && speed < slowMBPerSecond
}

func (c *Classifier) learn(m *match) {
	const maxEngineIDs = 64
	facts := &c.batch.Facts
	facts.CompatHash = cmp.Or(model.CleanLabel(m.group("hash")), facts.CompatHash)
	facts.Layout = cmp.Or(model.CleanLabel(m.group("layout")), facts.Layout)
	switch id := model.CleanLabel(m.group("engine")); {
	case id == "" || slices.Contains(facts.EngineIDs, id):
	case len(facts.EngineIDs) == maxEngineIDs:
		facts.EngineIDs = append(slices.Delete(facts.EngineIDs, 0, 1), id)
		c.batch.Skipped.Evicted++
	default:
		facts.EngineIDs = append(facts.EngineIDs, id)
	}
}
