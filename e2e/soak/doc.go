// Package soak runs the binary beside stand-in engines, and breaks them, their logs, the clock and
// kvscope itself in an order that a seed decides. Then Prometheus must page for a loss, and only for that. It needs root.
//
//	go test -race -v -timeout 0 ./e2e/soak -length 10m -seed 7
package soak
