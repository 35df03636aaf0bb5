package model

import "time"

// Judgement is a detector's opinion of one engine.
type Judgement int

// Judgements. Only Faulty raises a finding, and only Healthy clears one.
const (
	// Blind means that the detector cannot tell, however much traffic comes.
	Blind Judgement = iota
	// Healthy means that no fault was shown, or that traffic has shown its end.
	Healthy
	Faulty
)

// Verdict is what the detector of one kind says of one engine.
type Verdict struct {
	Kind      Kind
	Judgement Judgement
	// Cause, Severity and Evidence are set when Faulty. Request ids and log text go through Quote.
	Cause    Cause
	Severity Severity
	Evidence []string
	// CauseEvidence is the part that speaks for Cause, and goes with it.
	CauseEvidence string
	// Overturns is set where an Undetermined cause rules out the one that was named before, which otherwise stands.
	Overturns bool
	// Summary and Remedy, if set, replace the catalogue's.
	Summary, Remedy string
	// Circumstances choose among the catalogue's remedies.
	Circumstances Circumstances
	// Missing says what the detector lacks, when Blind.
	Missing string
	// Causes has a Faulty verdict for each cause that holds, where the kind is PerCause.
	Causes []Verdict
}

// Parts are the verdicts that each make one finding.
func (v Verdict) Parts() []Verdict {
	if v.Kind.PerCause() {
		return v.Causes
	}
	return []Verdict{v}
}

// Intake is how an engine stands with the KV that it is owed.
type Intake struct {
	// Owed is true for engines that are, or may be, decode engines.
	Owed bool
	// Ever is true once any KV has arrived.
	Ever bool
	// Confirmed is true once enough KV has arrived since the last fault or restart.
	Confirmed bool
	// Witnessed is true once any has arrived while kvscope looked.
	Witnessed bool
}

// Assessment is an engine with what the detectors made of it.
type Assessment struct {
	Engine Engine
	// Circumstances are those that hold for all its faults.
	Circumstances Circumstances
	// Role is the declared role, or else the one that behaviour shows.
	Role Role
	// Restarted is set in the round in which the engine's counters are seen to begin again.
	Restarted bool
	Intake    Intake
	Verdicts  []Verdict
	// Offers and Receipts are its side of the ledger, while its metrics are read. It has at most one of them.
	Offers   *Offers
	Receipts *Receipts
	// Legs is nil for an engine that does not wait for another leg, or cannot be read.
	Legs *LegsReport
	// Holdings go with Engine.State.Value, while that is up.
	Holdings []Holding
	Log      LogTotals
	// Flows are the traced transfers of all its ranks, by peer.
	Flows []PeerFlow
	// Departed are the last traces of processes that have ended while its others run on.
	Departed []Trace
	// Route is nil for an engine whose own transfers are not seen, such as a prefill that is read from.
	Route *Route
	// PathInDoubt is set while KV moves and its path is not settled, or may just have changed.
	PathInDoubt bool
	TCP         TCPBytes
	// Compat is zero for an engine without a NIXL connector.
	Compat Compat
	// SideChannel is nil where the socket table does not tell.
	SideChannel *SideChannel
}

// Holding is what watching one rank's held requests has shown.
type Holding struct {
	// OldestAge is a lower bound for an entry that came before kvscope looked.
	OldestAge time.Duration
	// Renewed counts the live entries whose deadline a heartbeat has moved.
	Renewed int
}

// Status is the outcome of one snapshot. It is never changed once made.
type Status struct {
	Time time.Time
	Node
	Engines  []Assessment
	Findings []Finding
	// ConfigFitted says of each entry of the config file's engines whether it has fitted one.
	ConfigFitted []bool
}

// SideChannel is the socket on which an engine answers handshakes.
type SideChannel struct {
	Port      int  `json:"port"`
	Listening bool `json:"listening"`
}

// Verdict returns the verdict of one kind.
func (a Assessment) Verdict(kind Kind) Verdict {
	for _, verdict := range a.Verdicts {
		if verdict.Kind == kind {
			return verdict
		}
	}
	return Verdict{Kind: kind}
}
