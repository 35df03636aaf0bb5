package alerts

import (
	"fmt"
	"math"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file judges the ledger's sums, with the constants by which internal/detect/ledger.go judges one node's.
//
// Cancellations, and decodes that nobody watches, also leave offers unanswered. So a loss is proved only
// with a second sign: decode computes long prompts, or prefill keeps the blocks.

const missedKinds = `kind=~"transfer_stopped|transfer_partial"`

// The terms of the tests, by pool and window.
var (
	settled     = `sum by ($pool, window) ($lost or $counts{count=~"received|waiting"})`
	unfetched   = `sum by ($pool, window) ($counts{count=~"expired|held"})`
	explainable = fmt.Sprintf("%v * %s", model.LostPerLong, counted("long"))
	// stranded is the smaller of the lost and the unfetched.
	stranded = "($lost < " + unfetched + " or " + unfetched + " and $lost)"
)

// ofLastHour is a count's share of the last hour's offers. It leaves out the last minutes, in which a fault may have begun whose second
// sign is yet to show. The present offers are added to the divisor, so that the first few samples of a new pool do not settle it.
func ofLastHour(count string) string {
	return fmt.Sprintf(`sum by ($pool) (sum_over_time(%s[1h] offset 2m))
  / clamp_min(sum by ($pool) (sum_over_time($counts{count="offered", window="2m"}[1h] offset 2m)) + 3 * %s, 1)`, count, lately("offered"))
}

// unexplained are the lost hand-overs that decode did not compute again, and that prefill did not keep beyond what cancellations explain.
var unexplained = fmt.Sprintf(`sum by ($pool) (clamp_min(
  ($lost{window="2m"} unless $lost <= %s) - (clamp_min(%s - %v * %s, 0) or 0 * $lost), 0
))`, explainable, unfetched, model.MostCancelled, counted("offered"))

var usual = fmt.Sprintf("clamp_max(%s, 1)\nor 0 * %s", ofLastHour("$unexplained"), lately("offered"))

// excused is the loss that does not page. Beside direct calls, cancellations look like a recomputed loss, and so are not among the usual.
var excused = fmt.Sprintf("clamp_max(%s, %v) > $usual or $usual", ofLastHour(`$counts{count="expired", window="2m"}`), model.MostCancelled)

// These are times on Prometheus's clock. Each node tells how long before the scrape they were, so
// neither its own clock nor the time between the scrapes of two nodes matters.
const (
	lastArrival = `max by ($pool) (timestamp(kvscope_handover_dry_seconds) - kvscope_handover_dry_seconds or $lastArrival)
and on ($pool) $serving{side="decode"}`
	offerTimes = `(timestamp(kvscope_handover_offer_age_seconds) - kvscope_handover_offer_age_seconds)`
	// decodesSeen is a time up to which every decode has been read.
	decodesSeen = `min by ($pool) (timestamp(kvscope_handover_dry_seconds)) - 5`
)

// stopped needs no window, so it serves at any rate, and from a pool's first requests.
func stopped() string {
	// Only the last few offers have their times told, so a longer run is estimated from the rate.
	offersUntil := func(time string) string {
		return fmt.Sprintf("%s * (%s - $lastArrival) / 120", lately("offered"), time)
	}
	return fmt.Sprintf(`# Several offers have come since a hand-over last arrived,
count by ($pool) (%[1]s > on ($pool) group_left () $lastArrival) >= %[2]d
# decode has been read since, and has computed long prompts,
and (min by ($pool) (topk by ($pool) (%[2]d, %[1]s)) < %[3]s or %[4]s >= %[2]d)
and sum by ($pool) (kvscope_handover_dry_long_prompts) >= %[5]d
# and neither its queue nor the pool's usual loss explains that.
and clamp_min(%[6]s, %[2]d) - sum by ($pool) (kvscope_handovers_waiting) >= clamp_min(%.3[7]v / ln($excused < %[9]v), %[2]d)
unless on ($pool) ($partlySeen or %[8]s)
# Prefill may have been scraped after decode. An arrival that shows later must restart the page's wait.
unless ($lastArrival > $lastArrival offset 1s + 1 and on ($pool) $verdict{kind="transfer_stopped"})`,
		offerTimes, model.RunRequests, decodesSeen, offersUntil(decodesSeen), model.RunPrompts,
		offersUntil("max by ($pool) "+offerTimes), math.Log(model.RareChance), unread, model.MostUsualLoss)
}

// lostShare tests whether so many requests are at least a share of the settled ones, and above another by more than chance.
func lostShare(requests string, least int, share, byChance string) string {
	perWindow := func(byPool string) string { return "on ($pool) group_left () " + byPool }
	ratio := "(" + requests + " / " + settled + ")"
	return fmt.Sprintf(`%[1]s >= %[2]d
and (%[3]s - %[4]s) * sqrt(%[5]s) >= %[6]s
and %[3]s >= %[7]s
# The short window must agree, or a loss that has ended would be proved again.
and on ($pool) (%[3]s >= %[7]s and %[8]s)
# Nodes are scraped at different moments, which passes for a loss while the traffic changes.
and %[1]s >= 1.5 * abs(%[9]s - sum by ($pool, window) ($counts{count="offered"} offset 30s))`,
		requests, least, ratio, perWindow(byChance), settled,
		perWindow(fmt.Sprintf("(%v * sqrt(%[2]s * (1 - %[2]s)))", model.Sigmas, byChance)), perWindow(share), `$lost{window="2m"}`, counted("offered"))
}

// verdictOf labels the pools for which a test holds.
func verdictOf(test string, kind model.Kind, severity model.Severity) string {
	return Labelled(Labelled("group by ($pool) (\n"+test+"\n)", "kind", kind), "severity", severity)
}

func proved() string {
	grave := func(requests string) string {
		return "(" + lostShare(requests, model.GraveRequests,
			fmt.Sprintf("clamp_min($excused + %v, %v)", model.GraveMargin, model.GraveShare), fmt.Sprintf("clamp_min($excused, %v)", model.LeastCancelled)) + `
# Two nodes' scrapes cut a short burst differently, so offers must go on.
unless on ($pool) min by ($pool) (kvscope_handover_offer_age_seconds) > 40)`
	}
	recomputed := "\nand $lost <= " + explainable
	return strings.Join([]string{
		verdictOf(stopped(), model.TransferStopped, model.Critical),
		verdictOf(grave("$lost")+recomputed, model.TransferPartial, model.Critical),
		verdictOf(grave(stranded)+"\nand "+counted("received"), model.BlocksStranded, model.Critical),
		verdictOf(lostShare("$lost", model.RunRequests, "($usual + "+tolerated+")", "($usual + "+tolerated+" / 2)")+recomputed+
			"\n# What is left in a window of a graver loss is no new one.\nunless on ($pool, window) (\n"+
			eachWindow(`max_over_time($verdict{severity="critical"}[WINDOW]) and on ($pool) max_over_time(ALERTS{severity="critical", alertstate="firing"}[WINDOW])`)+"\n)",
			model.TransferPartial, model.Warning),
	}, "\nor\n")
}

const tolerated = "max by ($pool) (kvscope_tolerated_loss_ratio)"

// mended selects the verdicts after which enough hand-overs have arrived again. Idleness mends nothing.
func mended() string {
	received := counted("received")
	ended := func(verdicts, sign, most string) string {
		return fmt.Sprintf("$verdict{%s} and on ($pool) (\n  ($lost < %[3]s or %[2]s < %[3]s and $lost)\n  # What arrived before the loss began does not count.\n  and on ($pool, window) (%[4]s)\n)",
			verdicts, sign, most, eachWindow("$verdict offset WINDOW"))
	}
	// Of the received and the harmed together, the harmed must be under a third, and under a half by more than chance.
	// This is the x at which received - x is Sigmas times the root of received + x.
	byChance := fmt.Sprintf("(%[1]s + %[2]v - %[3]v * sqrt(2 * %[1]s + %[2]v / 2))", received, model.Sigmas*model.Sigmas/2, model.Sigmas)
	grave := fmt.Sprintf("(%[1]s / 2 < %[2]s or %[2]s)", received, byChance)
	light := fmt.Sprintf("((%s >= %d) * on ($pool) group_left () %s / 2)", received, model.MendedRequests, tolerated)
	return strings.Join([]string{
		ended(missedKinds+`, severity="critical"`, explainable, grave), ended(`kind="blocks_stranded"`, unfetched, grave), ended(`severity="warning"`, explainable, light),
	}, "\nor ")
}

func verdict() string {
	return "(\n" + proved() + `
# A verdict that has paged, or stood for some evaluations, holds until it is mended, or one side has gone for good.
or $verdict and $verdict offset 30s and ($verdict offset 45s or $verdict and on ($pool) ALERTS{severity="critical", alertstate="firing"})
  and on ($pool) count by ($pool) (max_over_time($serving[$replacement])) == 2
  # The lighter verdict with which a grave loss began must not outlast its page.
  unless ($verdict{severity="warning"} and on ($pool) $verdict{severity="critical"} and on ($pool) ALERTS{severity="critical", alertstate="firing"})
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

// heldWouldShow has the pools in which held blocks would show. Without a count of expiries, they stop growing after a lease.
const heldWouldShow = `(sum by ($pool) (kvscope_handovers_held) < max by ($pool) ($lost) / 3 or sum by ($pool) (kvscope_handovers_held) and on ($pool) kvscope_handovers_expired_total)`

// ledgerCause asks what became of the blocks of the lost hand-overs. It keeps its last answer while that does not show.
func ledgerCause() string {
	cause := func(test string, cause model.Cause) string {
		return Labelled("group by ($pool) ("+test+")", "cause", cause)
	}
	const recomputed = `$verdict{` + missedKinds + `}`
	lost := fmt.Sprintf(`(($lost{window="2m"} >= %[1]d or on ($pool) $lost >= %[1]d) and on ($pool) %s)`, model.RunRequests/2, recomputed)
	return strings.Join([]string{
		cause(`kvscope_finding{kind="transfer_stopped"} and on ($engine, instance) kvscope_engine_info{role="prefill"}`, catalogue.ParamsNotIssued),
		cause(fmt.Sprintf("%s >= %v * %s", unfetched, model.HeldForCause, lost), catalogue.ParamsNotForwarded),
		cause(fmt.Sprintf("%s < %.3v * %s and on ($pool) %s", unfetched, model.FreedForCause, lost, heldWouldShow), catalogue.ParamsNotIssued),
		`$ledgerCause{cause!="prefill_bypassed"} and on ($pool) ` + recomputed,
		cause(`$verdict{kind="blocks_stranded"} unless on ($pool) `+recomputed, catalogue.NeverClaimed),
		cause(`$lost{window="2m"} - `+counted("offered")+` * on ($pool) group_left () $excused < `+counted("long")+` / 4 and on ($pool) kvscope_finding{`+missedKinds+`} unless on ($pool) $verdict`, catalogue.PrefillBypassed),
	}, "\nor on ($pool) ")
}

func verdictRules() []Rule {
	return []Rule{
		record("unexplained", "pool:kvscope_unexplained_handovers:increase2m", unexplained),
		record("usual", "pool:kvscope_usual_loss:ratio1h", usual),
		record("excused", "pool:kvscope_excused_loss:ratio1h", excused),
		record("lastArrival", "pool:kvscope_last_arrival:timestamp_seconds", lastArrival),
		record("verdict", "pool:kvscope_proved_loss:info", verdict()),
		record("ledgerCause", "pool:kvscope_ledger_cause:info", ledgerCause()).
			help("1, with the `cause` that the ledger shows for lost hand-overs, or for the long prompts that decode computes."),
		record("unmuted", "pool:kvscope_ledger_verdict:info", unmuted).
			help("1, with a `kind` and a `severity`, for each loss that the ledger has proved, and that is neither mended nor muted."),
	}
}

// openLedgerShare of the offers lies above what cancellations cost.
const openLedgerShare = "0.35"

// ledgerTickets tell of a ledger that is off, and proves nothing.
func ledgerTickets() []Rule {
	const accounted = `unless on ($pool) ($verdict or $active{kind=~"transfer_stopped|transfer_partial|transfer_failed|handshake_failed"})`
	open := Runbook{
		Meaning: "The hand-overs of a pool do not add up, so some of its engines are out of sight",
		Harm:    "A loss there may go unproved. A stop then pages only after 5 minutes, and only from a decode that is watched.",
		Confirm: "Compare `offered` with `received` in `$handOvers`, and the engines in `kvscope_engine_info` with those that the router lists.",
		Fix:     "Run kvscope on every node of the pool, and let Prometheus scrape it. If the two sides serve the model under different names, give them one pool.",
	}
	return []Rule{
		warning(Rule{
			Alert: "KVComputedTwice", For: "$trendFor", KeepFiringFor: "$bridge",
			Expr: "$twiceRatio >= 0.25 " + accounted,
			When: "The ledger shows 25% or more of the needed KV computed twice, and neither a verdict nor a finding accounts for it.",
			Annotations: annotations("Pool {{ $labels.pool }}: {{ $value | humanizePercentage }} of the KV that decode needs may be computed twice.",
				"Hand-overs are lost while decode computes long prompts, but so many are lost in this pool anyway that it proves nothing.\nNext: "+twiceFix, FleetDashboard),
			Runbook: Runbook{
				Meaning: "Decode may compute prompts again, in a pool that loses too many hand-overs for a proof",
				Harm:    "That share of prefill's GPU time is thrown away, and decode stalls its other requests to repeat the work.",
				Confirm: "Compare `lost` with `expired` in `$handOvers`. Many cancelled requests beside many long prompts that skip prefill look the same, " +
					"as do decodes that no kvscope watches.",
				Fix: twiceFix,
			},
		}),
		warning(Rule{
			Alert: "KVScopeLedgerOpen", For: "$trendFor", KeepFiringFor: "$bridge", Runbook: open,
			Expr: fmt.Sprintf(`group by ($pool) (
  $unexplained - (sum by ($pool) ($counts{count=~"expired|held", window="2m"}) or 0 * $unexplained) > clamp_min(%[1]s * %[2]s, 4)
  or sum by ($pool) ($counts{count="received", window="2m"} or -$counts{count="offered", window="2m"}) > clamp_min(%[1]s * %[3]s, 4)
)
unless on ($pool) ($partlySeen or $verdict)`, openLedgerShare, lately("offered"), lately("received")),
			When:        "35% of the offers are neither received, computed again nor expired, or as many of the arrivals were offered by no prefill in sight.",
			Annotations: annotations(poolSummary(open), "kvscope is partly blind in this pool.\nNext: "+open.Fix, FleetDashboard),
		}),
	}
}

const twiceFix = "Check that kvscope watches every decode of the pool. Then look for one API route, model alias or router replica that loses kv_transfer_params."
