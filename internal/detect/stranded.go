package detect

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// strandedDetector raises blocks_stranded. The worker's entries show a fault early
// and name its cause; vLLM's expiry counter serves where they cannot be read.
type strandedDetector struct {
	finished  pace
	expired   expiries
	unclaimed unclaimed
	growth    growth
	// These hold the entries of a condition while it lasts.
	blocked, endless, split []*entry
}

// overduePatience is how long an overdue entry may wait for the next scan.
const overduePatience = 5 * time.Second

func (d *strandedDetector) observeStep(step traffic, lease time.Duration, thresholds model.Thresholds) {
	if len(d.finished.marks) == 0 && !d.unclaimed.raised {
		d.unclaimed = unclaimed{} // it has counted other requests than it will now
	}
	d.finished.remember(step, lease)
	d.expired.observe(step, &d.finished, lease, thresholds)
}

func (d *strandedDetector) observeLedger(l *ledger, held terms, thresholds model.Thresholds) {
	d.growth.remember(l.readAt, l.count)
	// With a single mark there is no pace yet to set the entries against.
	if len(d.finished.marks) != 1 || l.readAt.Sub(d.finished.marks[0].at) > minRateSpan {
		d.unclaimed.observe(l, held, &d.finished, thresholds)
	}

	// A condition begins with enough entries, and lasts while half as many remain.
	condition := func(entries *[]*entry, enough float64, matches func(*entry) bool) {
		if len(*entries) > 0 {
			enough /= 2
		}
		if *entries = l.where(matches); float64(len(*entries)) < enough {
			*entries = nil
		}
	}
	condition(&d.blocked, thresholds.MinRequests, func(n *entry) bool {
		return n.overdueSteps >= 2 && l.readAt.Sub(n.overdueFrom) >= overduePatience
	})
	condition(&d.split, thresholds.MinRequests, func(n *entry) bool { return n.unclaimed && !n.splitFrom.IsZero() })
	wasEndless := map[*entry]bool{}
	for _, n := range d.endless {
		wasEndless[n] = true
	}
	condition(&d.endless, 1, func(n *entry) bool {
		stuck := wasEndless[n] || l.readAt.Sub(n.advancedAt).Seconds() > thresholds.RenewedLeases*held.lease.Seconds()
		return stuck && n.renewed && !n.overdue()
	})
}

func (d *strandedDetector) raisedByLedger() bool {
	return d.unclaimed.raised || len(d.blocked)+len(d.endless)+len(d.split) > 0
}

// forgetLedger leaves the judgement to the counter.
func (d *strandedDetector) forgetLedger() {
	*d = strandedDetector{finished: d.finished, expired: d.expired}
}

func (e *engine) strandedVerdict(unclear string) model.Verdict {
	d := &e.stranded
	switch {
	case e.State.Up() && e.holdsBlocks() && (d.raisedByLedger() || d.expired.raised):
		return e.ledgerVerdict()
	case e.State.Up():
		return model.Verdict{Kind: model.BlocksStranded, Judgement: model.Healthy}
	case d.raisedByLedger() && !d.expired.raised:
		return model.Verdict{Kind: model.BlocksStranded, Missing: "the workers' memory cannot be read"}
	case e.Log.Up(): // it counts the expiries where the metrics do not
		return e.verdict(model.BlocksStranded, e.holdsBlocks(), unclear, e.meter.lost, e.counterVerdict)
	default:
		return e.verdict(model.BlocksStranded, e.holdsBlocks(), unclear, e.lacks(model.ExpiredRequests), e.counterVerdict)
	}
}

func (e *engine) counterVerdict() model.Verdict {
	if !e.stranded.expired.raised {
		return model.Verdict{Judgement: model.Healthy}
	}
	evidence := []string{e.stranded.expired.evidence()}
	if usage, known := e.Metrics.Value.Gauges[model.CacheUsage]; known {
		evidence = append(evidence, fmt.Sprintf("Its KV cache is %s full, with %s running.", percent(usage), requests(e.meter.totals.running)))
	}
	return model.Verdict{Judgement: model.Faulty, Cause: model.Undetermined, Severity: model.Warning, Evidence: evidence}
}

func (e *engine) ledgerVerdict() model.Verdict {
	d, l, held := &e.stranded, &e.ledger, e.terms()
	verdict := model.Verdict{Kind: model.BlocksStranded, Judgement: model.Faulty, Cause: model.NeverClaimed, Severity: model.Warning}
	say := func(format string, args ...any) {
		verdict.Evidence = append(verdict.Evidence, fmt.Sprintf(format, args...))
	}
	stranded := l.where(func(n *entry) bool { return n.unclaimed })
	named, expireIn := stranded, time.Duration(math.MaxInt64)

	switch {
	case len(d.endless) > 0:
		verdict.Cause, named, stranded = model.RenewedWithoutEnd, d.endless, slices.Concat(d.endless, stranded)
		verdict.CauseEvidence = fmt.Sprintf("Decode's heartbeats keep %s alive, and nothing ahead of the oldest has been fetched for %s.",
			requests(float64(len(named))), duration(l.readAt.Sub(named[0].advancedAt)))
	case len(d.split) > 0 || d.unclaimed.raised && d.unclaimed.split > d.unclaimed.bad/2:
		verdict.Cause, verdict.CauseEvidence = model.RanksDisagree, "Other ranks have let go of these requests. "+heldByRank(e.State.Value)
	case len(d.blocked) > 0:
		verdict.Cause, named, verdict.CauseEvidence = model.ExpiryBlocked, d.blocked, l.whyBlocked(d.blocked)
	}
	if len(d.blocked)+len(d.endless) == 0 && len(stranded) > 0 {
		expireIn = held.lease - l.readAt.Sub(stranded[0].born)
	}

	if u := &d.unclaimed; u.raised {
		say("No decode claimed the blocks of %s since %s: about %s of those that this engine prefilled.", requests(u.bad), clock(u.from), percent(u.share()))
	} else if d.expired.raised {
		say("%s", d.expired.evidence())
	}
	if len(named) > 0 {
		say("It holds %s, of which %s are stranded; the oldest is at least %s old, with a lease of %s. Among them: %s.",
			requests(float64(l.count)), number(float64(len(stranded))), duration(l.readAt.Sub(named[0].born)), duration(held.lease), someIDs(named))
	} else if example := d.unclaimed.example; example != "" {
		say("None of them is held now; the last was %s.", example)
	}

	harm := e.harmOf(len(stranded), expireIn)
	if harm.known && len(stranded) > 0 {
		say("%s", harm.evidence())
	}
	switch resting := l.readAt.Sub(l.steppedAt) > held.patience(); {
	case resting && len(stranded) > 0:
		say("The engine is idle, and frees what is overdue with its next request.")
	case harm.critical(d.unclaimed.share()):
		verdict.Severity = model.Critical
	case verdict.Cause == model.NeverClaimed && e.Metrics.Failure != nil && e.Metrics.Failure.Reason == model.ReasonNoHTTP:
		verdict.Severity = model.Info
		say("This node serves no metrics, so that share counts only the requests that were seen held. These may be cancellations.")
	}
	return verdict
}

func (l *ledger) whyBlocked(blocked []*entry) string {
	overdue := fmt.Sprintf("%s passed their deadline up to %s ago", requests(float64(len(blocked))), duration(l.readAt.Sub(blocked[0].overdueFrom)))
	if first := l.ordered[0]; !first.overdue() {
		return fmt.Sprintf("%s, and wait behind %s, whose lease still runs.", overdue, first.id)
	}
	return overdue + ", and no live entry is ahead of them: the engine's loop may hang."
}

func heldByRank(ranks []model.RankState) string {
	const most = 8
	var counts []string
	for _, rank := range ranks[:min(most, len(ranks))] {
		counts = append(counts, fmt.Sprintf("rank %s holds %s", rank.Rank, number(float64(rank.HeldCount))))
	}
	return "Now " + strings.Join(counts, ", ") + "."
}

func someIDs(entries []*entry) string {
	const most = 3
	var ids []string
	for _, n := range entries[:min(most, len(entries))] {
		ids = append(ids, n.id)
	}
	return strings.Join(ids, ", ")
}
