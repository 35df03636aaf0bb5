// Package classify turns the lines of a log that are about KV transfer into events.
//
// A line is cut from its stream, sieved, freed of its wrappers and matched against the table in
// rules.go. It is believed or not by who wrote it (author.go). Tracebacks are
// then joined and judged by where they passed (crash.go), and one failure's
// repeats merged. Only what is known to be safe is passed on (safe.go).
package classify
