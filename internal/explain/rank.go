package explain

import (
	"cmp"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// sorted returns the faults with the root cause first.
func (e *Explainer) sorted() []*fault {
	faults := slices.SortedStableFunc(slices.Values(e.faults), func(a, b *fault) int {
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
	return slices.Concat(causes, crashes, others)
}

func (f *fault) isCrash() bool {
	return f.Cause == catalogue.ConnectorCrashed || f.Cause == catalogue.ConnectorRefusedConfig
}

// followsFrom reports whether mending the other fault is likely to end this one.
func (f *fault) followsFrom(other *fault) bool {
	breaks := other.Kind == model.Misconfigured || other.Kind == model.HandshakeFailed || other.Kind == model.TransferFailed
	keepsFromStarting := catalogue.NatureOf(other.Kind, other.Cause) == catalogue.Fatal || other.Cause == catalogue.UCXNoCUDA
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
		return other.isCrash() || isOneOf(catalogue.SideChannelListenerDied, catalogue.SideChannelPortInUse, catalogue.SideChannelAddressNotLocal)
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
