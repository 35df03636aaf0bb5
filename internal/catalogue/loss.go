package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Loss is what is known of the long prompts that decode computed itself. Counts are of requests.
type Loss struct {
	// Computed is how many there were; zero if that is not to be judged.
	Computed float64
	// Lost is how many hand-overs prefill finished, and no decode received.
	Lost float64
	// Kept is how many of those prefill still holds, or has let expire.
	Kept float64
	// SeesAllKept is false where prefill may keep blocks that do not show in Kept.
	SeesAllKept bool
}

// CauseOfLoss says which hop drops the hand-over. It is the one place where that is
// decided: the detectors and verify call it, and the rules are written from the same shares.
func CauseOfLoss(loss Loss) model.Cause {
	switch {
	case loss.Computed > 0 && loss.Lost < model.OfferedForCause*loss.Computed:
		return PrefillBypassed
	case loss.Lost <= 0:
		return model.Undetermined
	case loss.Kept >= model.HeldForCause*loss.Lost:
		return ParamsNotForwarded
	case loss.SeesAllKept && loss.Kept < model.FreedForCause*loss.Lost:
		return ParamsNotIssued
	default:
		return model.Undetermined
	}
}
