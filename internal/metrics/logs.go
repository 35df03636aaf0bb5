package metrics

import "github.com/kvscope/kvscope/internal/model"

var logged = &Section{Title: "Counted in the log"}

// What the engines' logs say.
var (
	LogFailures = logged.perEngine(Counter, "log_failures_total",
		"Failures in the log since kvscope began to follow it: requests where the log names them, never lines or ranks. "+
			"peer is the other engine's id, else its address, else empty; its series goes after an hour without a failure.", "kind", "cause", "peer")
	LogSkippedBytes = logged.perEngine(Counter, "log_skipped_bytes_total",
		"Log that was jumped over because it was written faster than it may be read.")
	LogSkips = logged.perEngine(Counter, "log_skips_total",
		"Times that a bound cost something: a long_line was read in part, a truncation may have taken unread lines, or a request id, peer or traceback was evicted.", "reason")
)

func (out sink) logs(engine, pool string, totals model.LogTotals) {
	for series, count := range totals.Failures {
		out.value(LogFailures, count, engine, pool, string(series.Kind), string(series.Cause), series.Peer)
	}
	skipped := totals.Skipped
	out.value(LogSkippedBytes, float64(skipped.BacklogBytes), engine, pool)
	for reason, count := range map[string]int64{"long_line": skipped.LongLines, "truncation": skipped.Truncations, "evicted": skipped.Evicted} {
		out.value(LogSkips, float64(count), engine, pool, reason)
	}
}
