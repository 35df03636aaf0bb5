package detect

import (
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// terms are the rules by which an engine holds blocks for decode.
type terms struct {
	lease time.Duration
	// exact is false if the lease is only the default of the engine's generation.
	exact      bool
	heartbeats bool
	// neverRests is set for engines that keep stepping while they hold blocks.
	neverRests bool
}

// Leases of an engine that sets none: 30 s from vLLM 0.21, and 480 s before.
const (
	newLease = 30 * time.Second
	oldLease = 480 * time.Second
)

func (e *engine) terms() terms {
	var settings model.Settings
	if e.Settings != nil {
		settings = *e.Settings
	}
	details := model.DetailsOf(e.State.Value)
	// No series came with leases; this one came one release earlier.
	_, recent := e.Metrics.Value.Gauges[model.DeferredRequests]
	mayRenew := details.Kind == ""

	var t terms
	switch {
	case details.Lease > 0:
		t = terms{lease: details.Lease, exact: true, heartbeats: true}
	case mayRenew && settings.Lease > 0:
		t = terms{lease: settings.Lease, exact: true, heartbeats: true}
	case settings.AbortTimeout > 0:
		t = terms{lease: settings.AbortTimeout, exact: true}
	case mayRenew && recent:
		t = terms{lease: newLease, heartbeats: true}
	default:
		t = terms{lease: oldLease}
	}
	// Nothing but its version shows that the first release with heartbeats still rests.
	t.neverRests = t.heartbeats && !strings.HasPrefix(e.Version, "0.21.")
	return t
}
