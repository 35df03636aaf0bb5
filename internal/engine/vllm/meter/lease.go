package meter

import (
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// An engine that sets no lease holds blocks for 30 s from 0.21, and for 480 s before.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_scheduler.py
const newLease, oldLease = 30 * time.Second, 480 * time.Second

// lease goes by the workers' memory, else by the arguments, else by the release.
func (e view) lease() model.Lease {
	var settings model.Settings
	if e.Settings != nil {
		settings = *e.Settings
	}
	if _, isWritten := e.written(); isWritten {
		return model.Lease{Duration: settings.Lease, Exact: true}
	}
	details := model.DetailsOf(e.State.Value)
	// Workers that are read and show no lease are of a release without heartbeats.
	mayRenew := details.Kind == ""
	// No series came with heartbeats, but this one came one release before them.
	_, recent := e.Metrics.Value.Gauges[model.DeferredRequests]

	var lease model.Lease
	switch {
	case details.Lease > 0:
		lease = model.Lease{Duration: details.Lease, Exact: true, Heartbeats: true}
	case mayRenew && settings.Lease > 0:
		lease = model.Lease{Duration: settings.Lease, Exact: true, Heartbeats: true}
	case settings.AbortTimeout > 0:
		lease = model.Lease{Duration: settings.AbortTimeout, Exact: true}
	case mayRenew && recent:
		lease = model.Lease{Duration: newLease, Heartbeats: true}
	default:
		lease = model.Lease{Duration: oldLease}
	}
	// 0.21 has heartbeats and still stops stepping when idle. Nothing but its version shows that.
	lease.NeverRests = lease.Heartbeats && !strings.HasPrefix(e.Version, "0.21.")
	return lease
}
