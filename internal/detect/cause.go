package detect

import (
	"fmt"
	"math"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// elsewhereFactor is how much more than its visible decodes a prefill serves if it has others.
const elsewhereFactor = 1.5

// cause says why a decode missed requests in a span; total means all of them.
func (p *pool) cause(span *watched, missed float64, total bool, thresholds model.Thresholds) (model.Cause, string) {
	others, now := span.pool, p.now
	undetermined := func(format string, args ...any) (model.Cause, string) {
		return model.Undetermined, fmt.Sprintf(format, args...)
	}
	switch {
	case now.prefills == 0:
		return undetermined("No prefill engine of this pool is visible on this node, so the cause cannot be told from here.")
	case now.unissued != "":
		return model.ParamsNotIssued, fmt.Sprintf("The memory of the prefill engine %s shows that it keeps no blocks for decode.", now.unissued)
	case now.silentPrefill != "":
		return undetermined("The metrics of the prefill engine %s cannot be read.", now.silentPrefill)
	case missed < thresholds.MinRequests/2:
		return model.Undetermined, ""
	}

	// surplus is what prefill finished beyond what has arrived anywhere on this node.
	cancelled := min(p.cancelled.share(), thresholds.ExpiredShare) * others.handedOff
	surplus, expired := others.handedOff-others.arrived-cancelled, others.expired-cancelled
	worked := fmt.Sprintf("Prefill on this node finished %s meanwhile", requests(others.handedOff))
	lease := now.lease.Seconds()
	switch {
	case expired >= max(thresholds.MinRequests/2, missed/4, surplus/10)+3*math.Sqrt(cancelled):
		return model.ParamsNotForwarded, fmt.Sprintf("%s, and the blocks of %s expired unfetched.", worked, wording.Number(others.expired))
	case surplus > -missed/2 && surplus < missed/4:
		return model.PrefillBypassed, fmt.Sprintf("%s, and the KV of %s arrived, so it never saw the rest.", worked, wording.Number(others.arrived))
	case surplus < missed/2:
		return undetermined("%s; other prefill engines must have had the rest.", worked)
	case total && now.heldTokens >= max(span.computedTokens*min(1, lease/span.seconds)/2, 3*span.computedTokens/missed):
		return model.ParamsNotForwarded, fmt.Sprintf("%s, and holds %s tokens of KV with nothing running.", worked, wording.Number(now.heldTokens))
	case others.handedOff > elsewhereFactor*others.served+thresholds.MinRequests:
		return undetermined("%s, mostly for decode engines that this kvscope does not see, so it does not show the cause.", worked)
	case total && now.justHandedOff && !now.mayHold && others.expired == 0:
		return model.ParamsNotIssued, worked + ", and its cache is empty: it keeps no blocks for decode."
	case now.countsExpiries && span.seconds > 2*lease && expired < missed/10:
		return model.ParamsNotIssued, worked + ", and hardly any expired: it keeps no blocks for decode."
	default:
		return undetermined("%s. Whether they expire will tell the cause.", worked)
	}
}

// askedInVain recognises failed transfers that vLLM did not count, as it does
// not count failed handshakes before 0.21.
func askedInVain(span *traffic) bool {
	return !span.otherConnector && span.promisedInVain() > max(span.computedTokens, span.receivedTokens)/2
}
