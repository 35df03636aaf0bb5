// Package golden holds kvscope's whole output for real recordings, pasted logs and seeded
// simulations. The scorecards ask only whether a fault is found; these tests show any change at all.
//
// After a change that is meant, run go test ./e2e/golden -update and read the diff.
package golden
