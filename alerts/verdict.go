package alerts

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// This file judges the ledger's sums, by the same tests as a node judges its own.
//
// Cancellations, and decodes that nobody watches, also leave offers unanswered. So a loss is proved only
// with a second sign: decode computes long prompts, or prefill keeps the blocks.

// RecomputedKinds matches the kinds of finding in which decode computes what prefill should have sent.
const RecomputedKinds = `kind=~"transfer_stopped|transfer_partial"`

// The terms of the tests, by pool and window.
const (
	offered  = `sum by ($pool, window) ($counts{count="offered"})`
	received = `sum by ($pool, window) ($counts{count="received"})`
	long     = `sum by ($pool, window) ($counts{count="long"})`
	// settled are all the hand-overs, the failed ones too, and unfetched those that stayed on prefill.
	settled   = `sum by ($pool, window) ($lost or $counts{count=~"received|failed|waiting"})`
	unfetched = `sum by ($pool, window) ($counts{count=~"expired|held"})`
	// explainable is how many lost hand-overs decode may have computed again.
	explainable = `$lostPerLong * ` + long
)

const tolerated = "max by ($pool) (kvscope_tolerated_loss_ratio)"

// These are times on Prometheus's clock. Each node tells how long before the scrape they were, so
// neither its own clock nor the time between the scrapes of two nodes matters.
const (
	lastArrival = `max by ($pool) (timestamp(kvscope_handover_dry_seconds) - kvscope_handover_dry_seconds or $lastArrival)
and on ($pool) $serving{side="decode"}`
	offerTimes = `(timestamp(kvscope_handover_offer_age_seconds) - kvscope_handover_offer_age_seconds)`
	// decodesSeen is a time up to which every decode has been read.
	decodesSeen = `min by ($pool) (timestamp(kvscope_handover_dry_seconds)) - $roundSeconds`
)

// stopped needs no window, so it serves at any rate, and from a pool's first requests.
func stopped() string {
	// Only the last few offers have their times told, so a longer run is estimated from the rate.
	offersUntil := func(time string) string { return lately("offered") + " * (" + time + " - $lastArrival) / 120" }
	return `# Several offers have come since a hand-over last arrived,
count by ($pool) (` + offerTimes + ` > on ($pool) group_left () $lastArrival) >= $runRequests
# decode has been read since, and has computed long prompts,
and (min by ($pool) (topk by ($pool) ($runRequests, ` + offerTimes + `)) < ` + decodesSeen + ` or ` + offersUntil(decodesSeen) + ` >= $runRequests)
and sum by ($pool) (kvscope_handover_dry_long_prompts) >= $runPrompts
# and neither its queue nor the pool's usual loss explains that.
and clamp_min(` + offersUntil("max by ($pool) "+offerTimes) + `, $runRequests) - sum by ($pool) (kvscope_handovers_waiting)
  >= clamp_min($lnRareChance / ln($usual < $mostUsualLoss), $runRequests)
unless on ($pool) ($partlySeen or ` + unread + `)
# Prefill may have been scraped after decode. An arrival that shows later must restart the page's wait.
unless ($lastArrival > $lastArrival offset 1s + 1 and on ($pool) $verdict{kind="transfer_stopped"})`
}

// lostShare tests whether the harmed are at least so many, at least a share of the settled ones, and above a baseline by more than chance.
func lostShare(harmed, least, share, baseline string) string {
	const inEachWindow = "on ($pool) group_left () "
	ratio := "(" + harmed + " / " + settled + ")"
	largeEnough := ratio + " >= " + inEachWindow + share
	return harmed + ` >= ` + least + `
and (` + ratio + ` - ` + inEachWindow + baseline + `) * sqrt(` + settled + `) >= ` + inEachWindow + `($sigmas * sqrt(` + baseline + ` * (1 - ` + baseline + `)))
and ` + largeEnough + `
# The short window must agree, or a loss that has ended would be proved again.
and on ($pool) (` + largeEnough + ` and $lost{window="2m"})
# Nodes are scraped at different moments, which passes for a loss while the traffic changes.
and ` + harmed + ` >= $skewMargin * abs(` + offered + ` - sum by ($pool, window) ($counts{count="offered"} offset 30s))`
}

func graveShare(harmed string) string {
	return "(" + lostShare(harmed, "$graveRequests", "clamp_min($excused + $graveMargin, $graveShare)", "clamp_min($excused, $leastCancelled)") + `
# Two nodes' scrapes cut a short burst differently, so offers must go on.
unless on ($pool) min by ($pool) (kvscope_handover_offer_age_seconds) > $pauseSeconds)`
}

func proved() string {
	const (
		// Decode may compute the prompts of failed transfers too.
		recomputed     = "\nand $lost <= $lostPerLong * sum by ($pool, window) ($counts{count=\"long\"} or -$counts{count=\"failed\"})"
		nothingArrives = `# A grave loss is a stop if a whole window has no arrival.
$lost >= $graveRequests and ` + received + ` == 0 and on ($pool) $verdict{kind="transfer_partial", severity="critical"}`
	)
	stranded := graveShare(smaller("$lost", unfetched)) + `
and ` + received + `
# Without the workers' memory, held blocks are only estimated. Expiries must bear that out.
and on ($pool) ($counts{count="expired"} > 0 or kvscope_source_up{source="connector"} == 1 and on ($engine) kvscope_handovers_held)`
	light := lostShare("$lost", "$runRequests", "($usual + "+tolerated+")", "($usual + "+tolerated+" / 2)") + recomputed + `
# What is left in a window of a graver loss is no new one.
unless on ($pool, window) (
` + eachWindow(`max_over_time($verdict{severity="critical"}[WINDOW]) and on ($pool) max_over_time(`+pageFires+`[WINDOW])`) + "\n)"

	verdict := func(test string, kind model.Kind, severity model.Severity) string {
		return Labelled(Labelled("group by ($pool) (\n"+test+"\n)", "kind", kind), "severity", severity)
	}
	return strings.Join([]string{
		verdict(stopped(), model.TransferStopped, model.Critical),
		verdict(nothingArrives, model.TransferStopped, model.Critical),
		verdict(graveShare("$lost")+recomputed, model.TransferPartial, model.Critical),
		verdict(stranded, model.BlocksStranded, model.Critical),
		verdict(light, model.TransferPartial, model.Warning),
	}, "\nor\n")
}

// mended selects the verdicts after which enough hand-overs have arrived again.
// Idleness mends nothing. Nor does a prefill that is unread, or a queue that grows on decode, though both shrink the lost.
func mended() string {
	// Of the lost, only those with the verdict's second sign are harmed.
	ended := func(verdicts, sign, mostHarmed string) string {
		return `$verdict{` + verdicts + `} and on ($pool) (
  ($lost < ` + mostHarmed + ` or ` + sign + ` < ` + mostHarmed + ` and $lost)
  # What arrived before the loss began does not count.
  and on ($pool, window) (` + eachWindow("$verdict offset WINDOW") + `)
)`
	}
	// Of the received and the harmed together, the harmed must be under MendedShare, and under a half by more than chance.
	// The latter is the x at which received - x is Sigmas times the root of received + x.
	underHalf := fmt.Sprintf("(%[1]s + %[2]v - $sigmas * sqrt(2 * %[1]s + %[2]v / 2))", received, model.Sigmas*model.Sigmas/2)
	grave := smaller(fmt.Sprintf("%s * %.3v", received, model.MendedShare/(1-model.MendedShare)), underHalf)
	const light = "((" + received + " >= $mendedRequests) * on ($pool) group_left () " + tolerated + " / 2)"
	return "(" + strings.Join([]string{
		ended(RecomputedKinds+`, severity="critical"`, explainable, grave),
		ended(`kind="blocks_stranded"`, unfetched, grave),
		ended(`severity="warning"`, explainable, light),
	}, "\nor ") + ")\nunless on ($pool) (" + unread + ` or $counts{count="waiting", window="2m"} >= $runRequests)`
}

const pageFires = `ALERTS{severity="critical", alertstate="firing"}`

func verdicts() string {
	return "(\n" + proved() + `
# A verdict that has paged, or stood for some evaluations, holds until it is mended, or one side has gone for good.
or $verdict and $verdict offset 30s and ($verdict offset 45s or $verdict and on ($pool) ` + pageFires + `)
  and on ($pool) count by ($pool) (max_over_time($serving[$replacement])) == 2
  # The lighter verdict with which a grave loss began must not outlast its page.
  unless ($verdict{severity="warning"} and on ($pool) $verdict{severity="critical"} and on ($pool) ` + pageFires + `)
  unless (
` + mended() + "\n)\n)"
}

// muted has the kinds that every engine of their side mutes, for the cause that the ledger shows.
var muted = `count by ($pool, kind, cause, side) (kvscope_muted * on ($engine) group_left (side) topk by ($engine) (1, $side)) >= on ($pool, side) group_left () $serving
and on ($pool, cause) ($ledgerCause or on ($pool) ` + Labelled("$usual", "cause", model.Undetermined) + ")"

// unmuted is apart from the verdict, whose cause and whose hold must outlast a mute.
var unmuted = `$verdict unless on ($pool, kind) (` + muted + `)
# A stop is also a grave partial loss, which must not page in its place.
unless ($verdict{kind="transfer_partial"} and on ($pool) ($verdict{kind="transfer_stopped"} and on ($pool, kind) (` + muted + `)))`

func verdictRules() []Rule {
	return []Rule{
		record("lastArrival", "pool:kvscope_last_arrival:timestamp_seconds", lastArrival),
		record("verdict", "pool:kvscope_proved_loss:info", verdicts()),
		record("ledgerCause", "pool:kvscope_ledger_cause:info", ledgerCause()).
			help("1, with the `cause` that the ledger shows for lost hand-overs, or for the long prompts that decode computes."),
		record("unmuted", "pool:kvscope_ledger_verdict:info", unmuted).
			help("1, with a `kind` and a `severity`, for each loss that the ledger has proved, and that is neither mended nor muted."),
	}
}
