package model

// Policy is how the operator wants one engine to be judged.
type Policy struct {
	Thresholds Thresholds
	Mutes      []Mute
}

// Thresholds are all the settable numbers of the detectors.
type Thresholds struct {
	// MinRequests is the fewest requests that can raise or clear a finding.
	MinRequests float64
	// ShortPromptTokens is the size up to which the router may skip prefill.
	// Unless ShortPromptSet, it holds only until an engine has its own history.
	ShortPromptTokens float64
	ShortPromptSet    bool
	// The shares of requests that may stop arriving, fail or expire.
	PartialShare, FailedShare, ExpiredShare float64
	// RenewedLeases is for how many leases heartbeats may keep an entry that does not advance.
	RenewedLeases float64
	// HungSeconds is how long a transfer may take, and SlowFactor how many times its usual time.
	HungSeconds, SlowFactor float64
	// BypassSeconds is how long decode may compute long prompts with no KV arriving, since a router may choose that for a while.
	BypassSeconds float64
}

// DefaultThresholds hold where the config file is silent.
func DefaultThresholds() Thresholds {
	return Thresholds{
		MinRequests: 8, ShortPromptTokens: 200, PartialShare: 0.1, FailedShare: 0.05, ExpiredShare: 0.2,
		RenewedLeases: 20, HungSeconds: 30, SlowFactor: 3, BypassSeconds: 300,
	}
}

// Mute selects findings that must not alert. An empty field matches any.
type Mute struct {
	Kind  Kind
	Cause Cause
}

// Muted reports whether the policy mutes findings of this kind and cause.
func (p Policy) Muted(kind Kind, cause Cause) bool {
	for _, mute := range p.Mutes {
		if (mute.Kind == "" || mute.Kind == kind) && (mute.Cause == "" || mute.Cause == cause) {
			return true
		}
	}
	return false
}
