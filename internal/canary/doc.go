// Package canary is kvscope probe: it moves bytes between two NIXL agents and checks them.
//
// NIXL can hang or abort, so each agent lives in a child process, for one round. The
// parent loads no NIXL. It gives orders to the initiator, its own child, and to the
// responder, which is another child or the child of a [Listener] elsewhere.
package canary
