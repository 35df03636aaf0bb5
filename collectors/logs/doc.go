// Package logs finds an engine's output and follows it through rotations and
// restarts. Package classify turns what it reads into events.
package logs
