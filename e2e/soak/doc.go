// Package soak runs the exporter beside stand-in engines, and breaks them, their logs,
// the clock and the exporter itself in an order that a seed decides. It needs root.
//
//	go test -race -v -timeout 0 ./e2e/soak -length 10m -seed 7
package soak
