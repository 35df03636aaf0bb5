package classify

import (
	"github.com/kvscope/kvscope/internal/model"
)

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
	if c.reading != nil {
		e.Where = ""
	}
	if isCrash(e.Cause) || e.Cause == undetermined {
		e.Frame = tidy(b.frame)
	}

	// Standard error is a stream of its own, so the transport's line may come just after vLLM's.
	if run, found := c.errorRuns.get(b.origin); found && b.transport == nil && breaksTransfers(e.Kind) && run.lastLine > b.lastLine && run.lastLine <= b.lastLine+runLines {
		b.transport = c.take(run)
	}
	for _, text := range b.transport {
		e.Circumstances |= model.HasTransportError
		if tidy(text) != e.KeyLine {
			e.Transport = append(e.Transport, tidy(text))
		}
	}
	if e.Kind == degraded && c.noFabricMemory != "" {
		e.Transport = append(e.Transport, c.noFabricMemory)
	}
}
