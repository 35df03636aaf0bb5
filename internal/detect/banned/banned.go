// Package banned asks whether a prefill refuses to write to a decode that is still in use.
//
// One failed write bans a decode until the decode restarts, or an optional probe lifts the ban. A decode that has died
// stays banned and does no harm. So a ban is a fault only if its decode is in sight, or if requests fail without first hanging.
package banned

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/failed"
	"github.com/kvscope/kvscope/internal/detect/legs"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	// since has the time at which each address was first seen banned.
	since map[string]time.Time
}

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	if !e.State.Up() {
		return
	}
	before := d.since
	d.since = map[string]time.Time{}
	for _, rank := range e.State.Value {
		if rank.Queues == nil {
			continue
		}
		for _, address := range rank.Queues.Banned {
			d.since[address] = cmp.Or(before[address], e.Now)
		}
	}
}

// Judge implements detector.Detector. It names the cause of failures, so it is registered after the detector of those.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	if len(d.since) == 0 {
		return
	}
	unread := !e.State.Up()
	var inSight, latest []string
	newest := slices.MaxFunc(slices.Collect(maps.Values(d.since)), time.Time.Compare)
	for _, address := range slices.Sorted(maps.Keys(d.since)) {
		if decode := peerAt(e, address); decode != nil {
			inSight, unread = append(inSight, fmt.Sprintf("%s (%s)", decode.Name, address)), unread || !decode.State.Up()
		}
		if d.since[address].Equal(newest) {
			latest = append(latest, address)
		}
	}
	fault := func(severity model.Severity, decodes []string) {
		verdicts.Add(model.TransferFailed, detector.Fault(catalogue.PeerBanned, severity,
			fmt.Sprintf("The memory of %s shows that it has banned the decode %s. Restart that decode if it still runs.", e.Name, wording.Some(decodes))))
	}
	switch {
	case unread:
		verdicts.Add(model.TransferFailed, detector.Blind("the workers' memory cannot be read"))
	case len(inSight) > 0:
		fault(model.Critical, inSight)
	// Without metrics no failure can be counted, so the ban is told of as it is.
	case !legs.Stalled(e) && (detector.Of[*failed.Detector](e).Raised || e.Metrics.Time.IsZero()):
		fault(model.Info, latest)
	}
}

// peerAt returns the engine in sight that had a rank at an address when it was last read, or nil.
func peerAt(e *detector.Engine, address string) *detector.Engine {
	for _, peer := range e.Peers() {
		if slices.ContainsFunc(peer.State.Value, func(rank model.RankState) bool { return rank.Queues != nil && rank.Queues.Address == address }) {
			return peer
		}
	}
	return nil
}
