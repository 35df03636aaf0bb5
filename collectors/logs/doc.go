// Package logs finds an engine's output, and turns the lines about KV transfer
// into events. It serves only kvscope.
//
// A Follower reads files and feeds a Classifier. There a line is cut from its
// stream, sieved, freed of its wrappers and matched against the table in
// rules.go. It is believed or not by who wrote it (author.go). Tracebacks are
// then joined and judged by where they passed (crash.go), and one failure's
// repeats merged. Only what is known to be safe is passed on (safe.go).
package logs
