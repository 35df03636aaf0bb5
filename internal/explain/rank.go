package explain

import (
	"cmp"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// sorted returns the faults with the root cause first, and none before a graver one.
func (e *Explainer) sorted() []*fault {
	faults := slices.SortedStableFunc(slices.Values(e.joined()), func(a, b *fault) int {
		return cmp.Or(catalogue.CompareCauses(a.LogEvent, b.LogEvent), cmp.Compare(b.Count, a.Count))
	})
	// The catalogue has one order for all incidents, but a crash is the root of whatever did not bring it on.
	var causes, crashes, others []*fault
	for _, f := range faults {
		switch {
		case f.isCrash():
			crashes = append(crashes, f)
		case slices.ContainsFunc(faults, func(crash *fault) bool { return crash.isCrash() && crash.followsFrom(f) }):
			causes = append(causes, f)
		default:
			others = append(others, f)
		}
	}
	// A peer that has gone cannot be dialled either, though handshakes come first in the catalogue.
	for i, f := range others {
		if at := slices.IndexFunc(others[:i], f.leadsToTimeout); at >= 0 {
			others = slices.Insert(slices.Delete(others, i, i+1), at, f)
		}
	}
	for _, f := range faults {
		f.severity = f.severityAmong(faults)
	}
	return slices.SortedStableFunc(slices.Values(slices.Concat(causes, crashes, others)), func(a, b *fault) int { return b.severity.Compare(a.severity) })
}

// severityAmong is critical where requests fail or get wrong answers. A bad setting is taken for the cause of such failures, and so is as grave.
func (f *fault) severityAmong(all []*fault) model.Severity {
	if f.failsRequests() || f.Cause == catalogue.ReadAfterExpiry || f.Kind == model.Misconfigured && slices.ContainsFunc(all, (*fault).failsRequests) {
		return model.Critical
	}
	return model.Warning
}

func (f *fault) failsRequests() bool {
	return f.Kind == model.HandshakeFailed || f.Kind == model.TransferFailed
}

// joined returns the faults as they stand once the logs are compared. A leg was not lost if the other side has logged the same requests.
// SGLang's timeouts read the same whatever kept the peer away, so they also need a further log, and no other fault to explain them.
func (e *Explainer) joined() (faults []*fault) {
	var waited *fault
	for _, f := range e.faults {
		shared := slices.ContainsFunc(e.faults, func(other *fault) bool { return other != f && f.SharesRequests(&other.LogEvent) })
		alone := len(f.inputs) >= e.inputs
		unproved := f.Circumstances.Has(model.RunsSGLang) && (alone || slices.ContainsFunc(e.faults, f.followsFrom))
		switch {
		case !catalogue.IsLostLeg(f.Cause) || !shared && !unproved:
			faults = append(faults, f)
		case waited == nil:
			waited = new(*f)
			waited.Cause, waited.onBothSides, waited.onOneSide = catalogue.TransferHung, shared, alone && !shared
			faults = append(faults, waited)
		default: // each side has waited for the other
			waited.Count, waited.Lines = max(waited.Count, f.Count), slices.Concat(waited.Lines, f.Lines)
			waited.inputs = model.AppendNew(slices.Clip(waited.inputs), len(waited.inputs)+len(f.inputs), f.inputs...)
		}
	}
	return faults
}

func (f *fault) leadsToTimeout(other *fault) bool {
	unanswered := other.Cause == catalogue.SideChannelTimeout || other.Cause == catalogue.SideChannelLoopback
	return f.Cause == catalogue.PeerDisconnected && unanswered && slices.ContainsFunc(f.peers, func(peer model.LogPeer) bool { return slices.Contains(other.peers, peer) })
}

func (f *fault) isCrash() bool {
	return f.Cause == catalogue.ConnectorCrashed || f.Cause == catalogue.ConnectorRefusedConfig
}

// followsFrom reports whether mending the other fault is likely to end this one.
func (f *fault) followsFrom(other *fault) bool {
	breaks := other.Kind == model.Misconfigured || other.failsRequests()
	keepsFromStarting := catalogue.NatureOf(other.Kind, other.Cause) == catalogue.Fatal || other.Cause == catalogue.UCXNoCUDA || other.Cause == catalogue.RoCEGIDMissing
	isOneOf := func(causes ...model.Cause) bool { return slices.Contains(causes, other.Cause) }
	switch f.Cause {
	case catalogue.ConnectorRefusedConfig:
		return keepsFromStarting
	case catalogue.ConnectorCrashed:
		return keepsFromStarting || other.Cause == catalogue.RDMACompletionError || other.Kind == model.HandshakeFailed && f.AfterHandshake
	case model.Undetermined:
		return breaks
	case catalogue.LeaseExpired:
		return breaks || other.Kind == model.BlocksStranded
	case catalogue.SideChannelTimeout, catalogue.SideChannelLoopback:
		return other.isCrash() || other.leadsToTimeout(f) || isOneOf(catalogue.SideChannelListenerDied, catalogue.SideChannelPortInUse, catalogue.SideChannelAddressNotLocal)
	case catalogue.WriteFailed, catalogue.TransferHung, catalogue.PrefillLegLost, catalogue.DecodeLegLost, catalogue.SendersBlocked:
		return breaks && !catalogue.IsLostLeg(other.Cause)
	case catalogue.PeerDisconnected:
		return isOneOf(catalogue.RDMACompletionError, catalogue.ConnectorCrashed)
	case catalogue.PrefillRequestFailed, catalogue.PrefillBypassed:
		return other.isCrash() || catalogue.NatureOf(other.Kind, other.Cause) == catalogue.Fatal
	case catalogue.LowThroughput, catalogue.EmulatedDataPath:
		return isOneOf(catalogue.EmulatedDataPath, catalogue.UCXNoCUDA, catalogue.UCXDeviceUnavailable)
	default:
		return false
	}
}
