package classify

import (
	"bytes"
	"slices"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	// maxRequests is how many ids of failed or expired requests are remembered, each as a hash.
	maxRequests = 1 << 16
	// maxFrames is more than the frames of a few different tracebacks.
	maxFrames = 1 << 8
)

// Classifier turns the bytes of one engine's log into events, in bounded memory.
// It reads no clock, so the same calls give the same events. It is not safe for
// concurrent use.
type Classifier struct {
	// rules is given, with the operator's patterns.
	given, rules *rule.Table
	patterns     []model.LogPattern
	transcribe   bool
	// account is set only for pasted logs.
	account *account

	log   unwrap.Log
	input *unwrap.Stream
	// Up to the line numbered parseAllUntil, every line is parsed.
	parseAllUntil int64
	// sites and frames spare a storm of failures, which all have the same ones, their patterns.
	sites  rule.Recent[string, *rule.Site]
	frames rule.Recent[string, rule.Location]

	ofStart
	ofWriters
	batch model.LogBatch
}

// ofStart is what holds until the engine restarts.
type ofStart struct {
	traces []*trace
	bursts []*burst
	// expired and counted hold request ids.
	expired, counted rule.Recent[uint64, bool]
	// addresses has each peer's, by its engine id.
	addresses rule.Recent[string, string]
}

// ofWriters is what holds only within one log, since another may have the same pids.
type ofWriters struct {
	authors authors
	memory  rule.Memory
	// fates has how each writer's last traceback ended, for one that is chained to it.
	fates            rule.Recent[unwrap.Source, rule.Scope]
	failedHandshakes rule.Recent[unwrap.Source, bool]
	// errorRuns is by origin.
	errorRuns rule.Recent[string, *errorRun]
	// noFabricMemory is the line in which the transport said so.
	noFabricMemory string
}

// New returns a Classifier for a running engine, which passes on only what is known
// to be safe. With transcribe, its batches hold that of the lines that it recognised.
func New(rules *rule.Table, transcribe bool) *Classifier {
	c := &Classifier{given: rules, rules: rules, transcribe: transcribe}
	c.log = unwrap.Log{Parser: rules.Parser, Wants: c.wants, Yield: c.classify}
	c.input, c.frames.Limit = c.NewStream(), maxFrames
	c.forget()
	return c
}

// NewForPaste returns a Classifier for logs that are read back to their owner. It quotes
// lines whole, knows the routers' too, and accounts for what it could not judge.
func NewForPaste(rules *rule.Table) *Classifier {
	c := New(rules, false)
	c.account = &account{}
	c.forgetWriters()
	return c
}

// SetPatterns replaces the operator's patterns. It costs little when they have not changed.
func (c *Classifier) SetPatterns(patterns []model.LogPattern) error {
	if slices.Equal(patterns, c.patterns) {
		return nil
	}
	rules, err := c.given.With(patterns)
	if err == nil {
		c.rules, c.patterns = rules, slices.Clone(patterns)
	}
	return err
}

// Feed reads the next bytes of the log, which arrived at now. They may end anywhere.
func (c *Classifier) Feed(data []byte, now time.Time) {
	c.SetTime(now)
	c.input.Feed(data)
}

// NewStream returns a Stream for one more file of the same log.
func (c *Classifier) NewStream() *unwrap.Stream { return &unwrap.Stream{Log: &c.log} }

// SetTime says when the bytes that its streams are fed next arrived.
func (c *Classifier) SetTime(now time.Time) { c.log.Now = now }

// Skipped returns the counts that go out with the next batch, for the reader of its files to add to.
func (c *Classifier) Skipped() *model.LogSkips { return &c.batch.Skipped }

// Flush returns the events that are complete at now, each of them once. A failure
// waits a second for its repeats, and a traceback three for its last line.
func (c *Classifier) Flush(now time.Time) model.LogBatch {
	c.log.Now, c.authors.flushed = now, now
	c.closeTraces(func(t *trace) bool { return now.Sub(t.heard) >= tracePatience })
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
	c.closeTraces(func(*trace) bool { return true })
	for _, b := range c.bursts {
		c.report(b)
	}
	c.bursts = nil
	return c.takeBatch()
}

// EndPaste is End for one of several pasted logs: the next may be another engine's.
func (c *Classifier) EndPaste() model.LogBatch {
	last := c.End()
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
	requests := rule.Recent[uint64, bool]{Limit: maxRequests}
	c.ofStart, c.batch.Events = ofStart{expired: requests, counted: requests}, nil
	c.forgetWriters()
}

func (c *Classifier) forgetWriters() {
	c.batch.Facts = model.LogFacts{}
	c.ofWriters = ofWriters{memory: rule.Memory{Facts: &c.batch.Facts, Pasted: c.pasted()}}
}

func (c *Classifier) pasted() bool { return c.account != nil }

func (c *Classifier) takeBatch() model.LogBatch {
	batch := c.batch
	c.batch = model.LogBatch{Start: batch.Start, Facts: batch.Facts}
	batch.Facts.EngineIDs = slices.Clone(batch.Facts.EngineIDs)
	batch.Skipped.LongLines, c.log.LongLines = c.log.LongLines, 0
	slices.SortStableFunc(batch.Events, catalogue.CompareCauses)
	return batch
}

// wants reports whether a line is worth parsing.
func (c *Classifier) wants(text []byte) bool {
	if c.log.Lines <= c.parseAllUntil {
		return true
	}
	worth, about := c.rules.Screen(text, &c.memory)
	c.account.recognised(about)
	// The errors of C++ libraries have no word in common, only a file's name.
	return worth || c.pasted() && bytes.Contains(text, []byte(".cpp:"))
}
