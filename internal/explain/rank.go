package explain

import (
	"cmp"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
)

// sorted returns the faults with the root cause first.
func (e *Explainer) sorted() []*fault {
	faults := slices.SortedStableFunc(slices.Values(e.faults), func(a, b *fault) int {
		return cmp.Or(model.CompareCauses(a.LogEvent, b.LogEvent), cmp.Compare(b.Count, a.Count))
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
	return slices.Concat(causes, crashes, others)
}

func (f *fault) isCrash() bool {
	return f.Cause == model.ConnectorCrashed || f.Cause == model.ConnectorRefusedConfig
}

// followsFrom reports whether mending the other fault is likely to end this one.
func (f *fault) followsFrom(other *fault) bool {
	breaks := other.Kind == model.Misconfigured || other.Kind == model.HandshakeFailed || other.Kind == model.TransferFailed
	keepsFromStarting := other.Nature() == model.Fatal || other.Cause == model.UCXNoCUDA
	isOneOf := func(causes ...model.Cause) bool { return slices.Contains(causes, other.Cause) }
	switch f.Cause {
	case model.ConnectorRefusedConfig:
		return keepsFromStarting
	case model.ConnectorCrashed:
		return keepsFromStarting || other.Cause == model.RDMACompletionError || other.Kind == model.HandshakeFailed && f.AfterHandshake
	case model.Undetermined:
		return breaks
	case model.LeaseExpired:
		return breaks || other.Kind == model.BlocksStranded
	case model.SideChannelTimeout, model.SideChannelLoopback:
		return other.isCrash() || isOneOf(model.SideChannelListenerDied, model.SideChannelPortInUse, model.SideChannelAddressNotLocal)
	case model.PeerDisconnected:
		return isOneOf(model.RDMACompletionError, model.ConnectorCrashed)
	case model.PrefillRequestFailed, model.PrefillBypassed:
		return other.isCrash() || other.Nature() == model.Fatal
	case model.LowThroughput, model.EmulatedDataPath:
		return isOneOf(model.EmulatedDataPath, model.UCXNoCUDA, model.UCXDeviceUnavailable)
	default:
		return false
	}
}
