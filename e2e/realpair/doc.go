// Package realpair tests the binary beside a real vLLM prefill and decode on this machine, which somebody has started.
// It plays their router, and breaks it. docs/contributing.md says how to run it.
package realpair
