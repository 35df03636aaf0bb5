// Package banned asks whether a prefill refuses to write to a decode that is still in use.
//
// One failed write bans a decode until that restarts. A decode that has died stays banned for ever and does no harm.
// So a ban is a fault only if the decode is in sight, or if hand-overs have been failing since about when it came.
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
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Detector follows one engine.
type Detector struct {
	// since has the time at which each address was first seen banned.
	since map[string]time.Time
}

// firstFailures is how long after a ban the failures that it causes may be first counted.
const firstFailures = time.Minute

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
	failures := detector.Of[*failed.Detector](e)
	var inUse []string
	severity := model.Info
	for _, address := range slices.Sorted(maps.Keys(d.since)) {
		if decode := peerAt(e, address); decode != nil {
			inUse, severity = append(inUse, fmt.Sprintf("%s (%s)", decode.Name, address)), model.Critical
		} else if failures.Raised && failures.From.Sub(d.since[address]) < firstFailures {
			inUse = append(inUse, address)
		}
	}
	switch {
	case len(inUse) == 0:
	case !e.State.Up():
		verdicts.Add(model.TransferFailed, detector.Blind("the workers' memory cannot be read"))
	default:
		verdicts.Add(model.TransferFailed, detector.Fault(catalogue.PeerBanned, severity,
			fmt.Sprintf("The memory of %s shows that it has banned the decode %s. Restart that decode.", e.Name, wording.Some(inUse))))
	}
}

// peerAt returns the engine in sight that has a rank at an address, or nil.
func peerAt(e *detector.Engine, address string) *detector.Engine {
	for _, peer := range e.Peers() {
		hasAddress := func(rank model.RankState) bool { return rank.Queues != nil && rank.Queues.Address == address }
		if peer.State.Up() && slices.ContainsFunc(peer.State.Value, hasAddress) {
			return peer
		}
	}
	return nil
}
