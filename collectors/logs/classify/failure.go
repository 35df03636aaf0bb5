package classify

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/model"
)

// maxQuoteBytes holds an exception that ends with its own fix.
const maxQuoteBytes = 800

// failure is one rank's account of something that went wrong.
type failure struct {
	rule.Failure
	rule   *rule.Entry
	source unwrap.Source
	lines  []evidence
	// frame and transport become the event's Frame and Transport, if they bear on its cause.
	frame     string
	transport []string
}

// evidence is a line that shows a failure. One of each wording is kept.
type evidence struct {
	wording
	text string
	// where says how to find the line, if text is only a part of it.
	where string
}

type wording struct {
	rule        *rule.Entry
	failureType string
	// exception is the class, for a traceback's last line.
	exception string
}

// tells reports whether the line gives the cause, or is an exception that no rule knows.
func (w wording) tells(cause model.Cause) bool {
	if w.rule == nil {
		return w.exception != ""
	}
	return w.rule.Cause == cause && w.rule.Role != rule.Heading
}

// failureOf reads a line that has a match.
func (c *Classifier) failureOf(l *line) (failure, rule.Verdict) {
	m, verdict := l.match, rule.Failed
	f := failure{Failure: rule.Failure{Times: 1, Aftermath: m.Role == rule.Aftermath}, rule: m.Entry, source: l.Source}
	f.Old, f.First, f.Last, f.DataParallelRank = l.Old, l.Time, l.Time, l.Source.Rank
	f.blame(m.Entry)
	f.readGroups(m)
	f.Circumstances = l.site.Shows & (model.UsesMooncake | model.UsesOtherConnector)
	if count, err := strconv.ParseUint(m.Group("count"), 10, 16); err == nil {
		f.Times = int(count)
	}
	if m.Read != nil {
		verdict = m.Read(m, &f.Failure, &c.memory)
	}
	if f.Caption != "" {
		f.lines = []evidence{{text: f.Caption}}
	}
	f.show(wording{rule: m.Entry, failureType: strings.Join(f.FailureTypes, " ")}, l)
	return f, verdict
}

// blame takes the kind and the cause from a rule.
func (f *failure) blame(e *rule.Entry) {
	f.Kind, f.Cause, f.Summary, f.Remedy = e.Kind, e.Cause, e.Summary, e.Remedy
}

// readGroups fills in what is not yet known.
func (f *failure) readGroups(m *rule.Match) {
	fill := func(field *string, group string) { *field = cmp.Or(*field, rule.Name(m.Group(group))) }
	fill(&f.Peer.EngineID, "peer")
	fill(&f.Peer.Address, "address")
	fill(&f.Side, "side")
	fill(&f.LocalHash, "local")
	fill(&f.RemoteHash, "remote")
	// The id stays whole here, since only exactly the same id is the same request.
	f.Request = cmp.Or(f.Request, m.Group("request"))
}

func (f *failure) show(w wording, l *line) {
	// Runs of spaces are taken out later, so more is kept than can be quoted.
	shown := evidence{wording: w, text: strings.Clone(l.shown[:min(len(l.shown), 2*maxQuoteBytes)])}
	if strings.Contains(l.shown, rule.Omitted) {
		shown.where = l.where()
	}
	f.lines = append(f.lines, shown)
}

// where returns what to search the engine's log for.
func (l *line) where() string {
	where := "on a line without a logger's prefix"
	switch {
	case l.Clock != "" && strings.HasPrefix(l.Source.Site, unwrap.PythonLogger):
		where = "at " + l.Clock // the line does not print that site
	case l.byLogger():
		where = "at " + strings.TrimSpace(l.Clock+" ["+l.Source.Site+"]")
	}
	if l.Source.PID != "" {
		where += ", from pid " + l.Source.PID
	}
	return where
}

// quote gives an event the lines of its burst, and what else in the log bears on it.
func (c *Classifier) quote(b *burst, e *model.LogEvent) {
	var told bool
	for _, l := range b.lines {
		text := tidy(l.text)
		e.Lines = append(e.Lines, text)
		// Of a chain of exceptions, the first is the one that the frame goes with.
		if e.KeyLine == "" || l.tells(e.Cause) && (!told || !isCrash(e.Cause)) {
			e.KeyLine, e.Where, told = text, l.where, l.tells(e.Cause)
		}
	}
	if c.pasted() {
		e.Where = ""
	}
	if isCrash(e.Cause) || e.Cause == model.Undetermined {
		e.Frame = tidy(b.frame)
	}

	// Standard error is a stream of its own, so the transport's line may come just after the engine's.
	if run := c.errorRuns.Get(b.origin); run != nil && b.transport == nil && breaksTransfers(e.Kind) && run.lastLine > b.lastLine && run.lastLine <= b.lastLine+runLines {
		b.transport = c.take(run)
	}
	for _, text := range b.transport {
		e.Circumstances |= model.HasTransportError
		if tidy(text) != e.KeyLine {
			e.Transport = append(e.Transport, tidy(text))
		}
	}
	if e.Kind == model.TransportDegraded && c.noFabricMemory != "" {
		e.Transport = append(e.Transport, c.noFabricMemory)
	}
}

// tidy makes a line fit to be quoted.
func tidy(text string) string {
	return model.CleanText(strings.Join(strings.Fields(text), " "), maxQuoteBytes)
}
