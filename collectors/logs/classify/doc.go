// Package classify turns the lines of a log that are about KV transfer into events.
// It knows no engine: all that it knows of any program is in the rule.Table that it is given.
//
// A line is matched against the table (classify.go), and believed or not by whose words it holds
// (words.go) and who wrote it (author.go). Tracebacks are joined (trace.go, backtrace.go) and judged
// by where they passed (crash.go). Last, the many accounts of one failure are merged (burst.go).
package classify
