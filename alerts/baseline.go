package alerts

// A healthy pool loses hand-overs too: clients cancel, and some decodes may not be watched. So only a
// rise above what the pool has lost over the last hour is proof. This file learns that share.

// history is what the short window adds to the pool's past, if the whole pool was in sight.
func history() string {
	// A loss with a second sign may be a fault, which must not be learnt. While some KV arrives, it is taken to include the usual loss.
	asBefore := smaller("$lost", offered+" * on ($pool) group_left () $usual")
	unexplained := `
  clamp_min(($lost unless $lost <= ` + explainable + `) - (clamp_min(` + unfetched + ` - $mostCancelled * ` + offered + `, 0) or 0 * $lost), 0)
  or ` + asBefore + ` and ` + received + ` > 0`
	return `sum by ($pool, count) ((
` + Labelled(unexplained, "count", "unexplained") + `
or ` + Labelled("$lost", "count", "lost") + `
or $counts{count="offered"}
) and on ($pool, window) $lost{window="2m"})`
}

// ofLastHour is a count's share of the last hour's offers, which begins at prior in a new pool.
// It leaves out the short window, in which a fault may have begun.
func ofLastHour(count, prior string) string {
	past := func(count string) string {
		return `(sum by ($pool) (sum_over_time($history{count="` + count + `"}[1h] offset 2m)) or 0 * ` + lately("offered") + `)`
	}
	priorOffers := "$priorSamples * " + lately("offered")
	return "(" + past(count) + " + " + prior + " * " + priorOffers + ")\n  / clamp_min(" + past("offered") + " + " + priorOffers + ", 1)"
}

func baselineRules() []Rule {
	return []Rule{
		record("history", "pool:kvscope_ledger_in_sight:increase2m", history()),
		record("usual", "pool:kvscope_usual_loss:ratio1h", "# This share is lost without a second sign, and proves nothing.\nclamp_max("+ofLastHour("unexplained", "0")+", 1)"),
		record("excused", "pool:kvscope_excused_loss:ratio1h", `# This share does not page. Cancellations beside long prompts that skip prefill have every sign
# of a fault, so up to what they may cost, any loss is learnt.
clamp_max(`+ofLastHour("lost", "$likelyCancelled")+`, $mostCancelled) > $usual or $usual`),
	}
}
