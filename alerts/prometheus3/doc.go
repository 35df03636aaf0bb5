// Package prometheus3 tests and times the rules under the engine of Prometheus 3.
// It is a module of its own, to keep that engine's dependencies out of kvscope's.
package prometheus3
