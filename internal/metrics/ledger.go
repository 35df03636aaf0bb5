package metrics

import (
	"strconv"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

var handOvers = &Section{
	Title: "Hand-overs",
	About: "Each engine's side of the [ledger](alerting.md#the-ledger). Counts are of the requests that clients sent, whatever the ranks or `n`, so they " +
		"may be fractions. They start at 0 when kvscope first reads the engine, and carry on through the engine's restarts.",
}

// Each engine's side of the ledger.
var (
	Offered = handOvers.perEngine(Counter, "handovers_offered_total",
		"Requests that a prefill finished for hand-over, without health checks. In vLLM they are those that ask for one token.")
	Received = handOvers.perEngine(Counter, "handovers_received_total",
		"Hand-overs whose KV a decode received, or took from a cache connector that vLLM asks first. In push mode it is an estimate.")
	Waiting = handOvers.perEngine(Gauge, "handovers_waiting",
		"Requests on a decode whose KV may yet come.")
	Failed = handOvers.perEngine(Counter, "handovers_failed_total",
		"Hand-overs whose handshake or transfer failed, on the side that noticed. In SGLang that may be both.")
	Expired = handOvers.perEngine(Counter, "handovers_expired_total",
		"Hand-overs whose blocks a prefill freed unfetched. The siblings of a request with n above 1 are left out. Before vLLM 0.15 it needs the log.")
	Held = handOvers.perEngine(Gauge, "handovers_held",
		"Hand-overs whose blocks a prefill holds. Without the workers' memory it is estimated from the cache in use.")
	LongComputed = handOvers.perEngine(Counter, "long_prompts_computed_total",
		"Prompts that a decode computed itself, though they were like those that it receives. It is estimated from their sizes.")

	LegsWaiting = handOvers.perEngine(Gauge, "legs_waiting",
		"Requests on an SGLang prefill or decode whose hand-over has not ended. Both sides get each request at once, so a pool's two sums should match.")
	LegsBusy = handOvers.perEngine(Gauge, "legs_busy",
		"1 if such an engine has lately had a reason to keep its peers waiting: a prefill computes, or a decode generates with a full cache.")

	OfferAge = handOvers.perEngine(Gauge, "handover_offer_age_seconds",
		"The most time that has passed since each of a prefill's last 8 offers; nth 1 is the latest.", "nth")
	DrySeconds = handOvers.perEngine(Gauge, "handover_dry_seconds",
		"The least time that has passed since a hand-over reached a decode, or else since kvscope began to read it. 0 if the last reading had one.")
	DryLong = handOvers.perEngine(Gauge, "handover_dry_long_prompts",
		"Long prompts that a decode has computed in that time.")

	ReceivedTokens = handOvers.perEngine(Counter, "received_tokens_total",
		"Prompt tokens whose KV a decode received. Unlike external_kv_transfer, it leaves out offload hits and failed loads.")
	ComputedTokens = handOvers.perEngine(Counter, "computed_tokens_total",
		"Prompt tokens that a prefill or a decode computed itself, on every version of vLLM.")
	PrefillSeconds = handOvers.perEngine(Counter, "prefill_seconds_total",
		"Time that requests took to be prefilled. Those of one batch each count its time.")

	ToleratedLoss = handOvers.perEngine(Gauge, "tolerated_loss_ratio",
		"A decode's partial_share, by which the rules judge its pool.")
	Muted = handOvers.perEngine(Gauge, "muted",
		"1 for each kind and cause of the ledger's that is muted for the engine.", "kind", "cause")
)

func (out sink) ledger(a model.Assessment, now time.Time) {
	name, pool := a.Engine.Name, a.Engine.Pool
	if offers := a.Offers; offers != nil {
		out.offers(name, pool, offers, now)
	}
	if receipts := a.Receipts; receipts != nil {
		out.receipts(name, pool, receipts, now)
		out.value(ToleratedLoss, a.Engine.Policy.Thresholds.PartialShare, name, pool)
	}
	if legs := a.Legs; legs != nil {
		out.value(LegsWaiting, legs.Waiting, name, pool)
		out.flag(LegsBusy, legs.Busy, name, pool)
	}
	// The rules need the mute of every engine of a side, and so also of one that cannot be read.
	if a.Role == model.RolePrefill {
		out.mutes(a.Engine, model.BlocksStranded)
	} else if a.Role != model.RoleAggregated {
		out.mutes(a.Engine, model.TransferStopped, model.TransferPartial)
	}
}

func (out sink) offers(engine, pool string, offers *model.Offers, now time.Time) {
	out.value(Offered, offers.Offered, engine, pool)
	out.value(Failed, offers.Failed, engine, pool)
	out.value(ComputedTokens, offers.ComputedTokens, engine, pool)
	out.value(PrefillSeconds, offers.Seconds, engine, pool)
	ifPresent(out, Expired, offers.Expired, engine, pool)
	ifPresent(out, Held, offers.Held, engine, pool)
	for i, at := range offers.Latest {
		out.value(OfferAge, now.Sub(at).Seconds(), engine, pool, strconv.Itoa(i+1))
	}
}

func (out sink) receipts(engine, pool string, receipts *model.Receipts, now time.Time) {
	out.value(Received, receipts.Received, engine, pool)
	out.value(Waiting, receipts.Waiting, engine, pool)
	out.value(Failed, receipts.Failed, engine, pool)
	out.value(LongComputed, receipts.Long, engine, pool)
	out.value(ReceivedTokens, receipts.ReceivedTokens, engine, pool)
	out.value(ComputedTokens, receipts.ComputedTokens, engine, pool)
	var dry time.Duration
	if receipts.Dry {
		dry = now.Sub(receipts.DrySince)
	}
	out.value(DrySeconds, dry.Seconds(), engine, pool)
	out.value(DryLong, receipts.DryLong, engine, pool)
}

// mutes tells the rules of mutes, since their verdicts come from no finding that could carry one.
func (out sink) mutes(engine model.Engine, kinds ...model.Kind) {
	if len(engine.Policy.Mutes) == 0 {
		return
	}
	for _, kind := range kinds {
		for _, cause := range []model.Cause{model.Undetermined, catalogue.ParamsNotIssued, catalogue.ParamsNotForwarded, catalogue.NeverClaimed} {
			if engine.Policy.Muted(kind, cause) && catalogue.Of(kind).Cause(cause).Cause == cause {
				out.value(Muted, 1, engine.Name, engine.Pool, string(kind), string(cause))
			}
		}
	}
}
