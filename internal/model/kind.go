package model

import (
	"cmp"
	"slices"
)

// Kind is what is wrong. Each kind has a detector of the same name.
type Kind string

// Kinds of finding.
const (
	Misconfigured     Kind = "misconfigured"
	EngineHung        Kind = "engine_hung"
	HandshakeFailed   Kind = "handshake_failed"
	TransferFailed    Kind = "transfer_failed"
	TransferStopped   Kind = "transfer_stopped"
	TransferPartial   Kind = "transfer_partial"
	BlocksStranded    Kind = "blocks_stranded"
	TransportDegraded Kind = "transport_degraded"
	LinkUnhealthy     Kind = "link_unhealthy"
)

// Kinds lists them all, each before those that it can cause.
var Kinds = []Kind{Misconfigured, EngineHung, HandshakeFailed, TransferFailed, TransferStopped, TransferPartial, BlocksStranded, TransportDegraded, LinkUnhealthy}

// Compare puts a kind before those that it can cause.
func (k Kind) Compare(other Kind) int {
	return cmp.Compare(slices.Index(Kinds, k), slices.Index(Kinds, other))
}

// PerCause reports whether the kind's causes are separate faults, so that an engine has a finding for each.
func (k Kind) PerCause() bool { return k == Misconfigured || k == LinkUnhealthy }

// Cause is why it is wrong. The catalogue lists them.
type Cause string

// Undetermined is the cause while nothing more specific is known.
const Undetermined Cause = "undetermined"
