// Package logs finds an engine's output, and turns the lines about KV transfer
// into events. It serves only kvscope.
//
// A Follower reads files and feeds a Classifier. There a line is cut from its
// stream, sieved, freed of its wrappers and matched against the table in
// rules.go. Tracebacks are then joined, and one failure's repeats merged.
package logs
