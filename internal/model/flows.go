package model

import "slices"

// PeerFlow is the transfers of all of an engine's ranks with one peer.
type PeerFlow struct {
	// Peer is the other engine's id, else its agent's name, or OtherPeers. Agent is empty.
	Peer string `json:"peer"`
	Flow
}

// Add adds the counts of other, less those of before, and takes in its open transfers.
func (f *Flow) Add(other, before Flow) {
	f.Transfers += other.Transfers - before.Transfers
	f.Bytes += other.Bytes - before.Bytes
	f.Descriptors += other.Descriptors - before.Descriptors
	f.Merged += other.Merged - before.Merged
	f.Time += other.Time - before.Time
	f.PostTime += other.PostTime - before.PostTime
	f.Failures += other.Failures - before.Failures
	f.Disconnects += other.Disconnects - before.Disconnects
	for i := range f.BySize {
		f.BySize[i].Transfers += other.BySize[i].Transfers - before.BySize[i].Transfers
		f.BySize[i].Bytes += other.BySize[i].Bytes - before.BySize[i].Bytes
		f.BySize[i].Time += other.BySize[i].Time - before.BySize[i].Time
	}
	f.Open, f.OldestOpen = f.Open+other.Open, max(f.OldestOpen, other.OldestOpen)
}

// Follows reports whether f can be a later reading of the same counters.
func (f Flow) Follows(before Flow) bool {
	for i, class := range f.BySize {
		if class.Transfers < before.BySize[i].Transfers || class.Bytes < before.BySize[i].Bytes {
			return false
		}
	}
	return f.Transfers >= before.Transfers && f.Bytes >= before.Bytes && f.Descriptors >= before.Descriptors && f.Merged >= before.Merged &&
		f.Time >= before.Time && f.PostTime >= before.PostTime && f.Failures >= before.Failures && f.Disconnects >= before.Disconnects
}

// Untraced returns what any of the processes has that the probes do not know.
func Untraced(traces []Trace) []string {
	var unknown []string
	for _, trace := range traces {
		unknown = append(unknown, trace.Unknown...)
	}
	slices.Sort(unknown)
	return slices.Compact(unknown)
}
