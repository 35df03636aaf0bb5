package stranded

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	verdict := d.verdict(e)
	// Ranks that disagree are logged as notices for unknown requests. The entries say more, so they name the cause.
	logged := verdicts.Fault(model.BlocksStranded, "")
	if logged != nil && logged.Cause == catalogue.UnknownRequestNotified && verdict.Cause == catalogue.RanksDisagree {
		logged.Cause = model.Undetermined
	}
	verdicts.Add(model.BlocksStranded, verdict)
}

func (d *Detector) verdict(e *detector.Engine) model.Verdict {
	holds := e.Account.Part.Holds
	switch {
	case e.State.Up() && holds && (d.entriesRaised() || d.expired.Raised):
		return d.entriesVerdict(e)
	case e.State.Up() && (!holds || d.entriesShowLeaks(e)):
		return detector.Healthy()
	case d.entriesRaised() && !d.expired.Raised:
		return detector.Blind("the workers' memory cannot be read")
	default:
		return e.FromMetrics(holds, e.Account.Can.CountExpiries, func() model.Verdict { return d.counterVerdict(e) })
	}
}

// entriesShowLeaks is false for a recording without ids, or without deadlines where heartbeats may renew
// an entry: only its deadline then tells whether it waits in decode's queue or is about to expire.
func (d *Detector) entriesShowLeaks(e *detector.Engine) bool {
	lease := e.Account.Lease
	mayRenew := lease.Heartbeats || !lease.Exact && e.Metrics.Time.IsZero()
	return !d.queue.nameless && (!d.queue.untimed || !mayRenew)
}

func (d *Detector) counterVerdict(e *detector.Engine) model.Verdict {
	if !d.expired.Raised {
		return detector.Healthy()
	}
	verdict := detector.Fault(model.Undetermined, model.Warning, d.expired.evidence())
	sayCacheUsage(&verdict, e)
	if example := d.unclaimed.example; example != "" {
		detector.Say(&verdict, "The last that was seen stranded is %s.", model.Quote(example))
	}
	if failure := e.State.Failure; failure != nil && !slices.Contains(model.ExpectedReasons, failure.Reason) {
		detector.Say(&verdict, "The workers' memory would show more, but cannot be read: %s.", failure.Detail)
	}
	if d.starved(e) {
		verdict.Severity = model.Critical
	}
	return verdict
}

func sayCacheUsage(verdict *model.Verdict, e *detector.Engine) {
	if load := e.Account.Load; load.CacheKnown && e.Metrics.Up() {
		detector.Say(verdict, "Its KV cache is %s full, with %s running.", wording.Percent(load.CacheUsage), wording.Requests(e.Account.Life.Running))
	}
}

func (d *Detector) entriesVerdict(e *detector.Engine) model.Verdict {
	q, lease := &d.queue, e.Account.Lease
	verdict := detector.Fault(catalogue.NeverClaimed, model.Warning)
	say := func(format string, args ...any) { detector.Say(&verdict, format, args...) }
	stuck := setOf(slices.Concat(d.endless, d.blocked))
	stranded := q.where(func(n *entry) bool { return n.unclaimed || stuck[n] })
	named, expireIn := stranded, time.Duration(math.MaxInt64)

	switch {
	case len(d.endless) > 0:
		named = d.endless
	case len(d.blocked) > 0 && d.named.cause == catalogue.ExpiryBlocked:
		named = d.blocked
	}
	if d.named.cause != "" {
		verdict.Cause, verdict.CauseEvidence = d.named.cause, d.named.evidence
		if !d.named.at.Equal(q.readAt) {
			verdict.CauseEvidence = "At " + wording.Clock(d.named.at) + ": " + d.named.evidence
		}
	}
	if len(d.blocked)+len(d.endless) == 0 && len(stranded) > 0 {
		expireIn = lease.Duration - q.readAt.Sub(stranded[0].born)
	}

	if u := &d.unclaimed; u.Raised {
		say("No decode claimed the blocks of %s since %s: %s of those that this engine prefilled.", wording.Requests(u.Bad), wording.Clock(u.From), wording.About(u.Share()))
	} else if d.expired.Raised {
		say("%s", d.expired.evidence())
	}
	if len(named) > 0 {
		say("It holds %s, of which %s are stranded; the oldest is at least %s old, with a lease of %s. Among them: %s.",
			wording.Requests(float64(q.count)), wording.Number(float64(len(stranded))), wording.Duration(q.readAt.Sub(named[0].born)), wording.Duration(lease.Duration), someIDs(named))
	} else if example := d.unclaimed.example; example != "" {
		say("None of them is held now; the last was %s.", model.Quote(example))
	} else if len(q.ordered) > 0 {
		say("It holds %s. The oldest: %s.", wording.Requests(float64(q.count)), someIDs(q.ordered))
	}

	harm := d.harmOf(e, len(stranded), expireIn)
	if harm.known && len(stranded) > 0 {
		say("%s", harm.evidence())
	} else if d.expired.Raised {
		sayCacheUsage(&verdict, e)
	}
	unmetered := verdict.Cause == catalogue.NeverClaimed && len(d.finished.Marks) == 0
	if unmetered {
		say("Its metrics are not read, so that share counts only the requests that were seen held. These may be cancellations.")
	}
	switch resting := q.readAt.Sub(q.steppedAt) > q.patience(lease); {
	case resting && len(stranded) > 0:
		say("The engine is idle, and frees what is overdue with its next request.")
	case harm.critical(d.unclaimed.Share()), len(stranded) == 0 && d.starved(e):
		verdict.Severity = model.Critical
	case unmetered && e.Headless():
		verdict.Severity = model.Info // the node that serves its metrics can judge better
	}
	return verdict
}

func (q *queue) whyBlocked(blocked []*entry) string {
	count := wording.Requests(float64(len(blocked)))
	if !blocked[0].overdue() {
		return fmt.Sprintf("%s are not due for up to %s, which is more than a lease: their deadlines may come from another node's clock.", count, wording.Duration(blocked[0].left))
	}
	overdue := fmt.Sprintf("%s passed their deadline up to %s ago", count, wording.Duration(q.readAt.Sub(blocked[0].overdueFrom)))
	if q.untimed && len(q.where(func(n *entry) bool { return !n.overdue() })) > 0 {
		return overdue + ", beside others whose lease still runs. Their deadlines are not known, so which is which is a guess."
	}
	if first := q.ordered[0]; !first.overdue() {
		return fmt.Sprintf("%s, and wait behind %s, whose lease still runs.", overdue, model.Quote(first.id))
	}
	return overdue + ", and no live entry is ahead of them: the engine's loop may hang."
}

func heldByRank(ranks []model.RankState) string {
	const most = 8
	var counts []string
	for _, rank := range ranks[:min(most, len(ranks))] {
		counts = append(counts, fmt.Sprintf("rank %s holds %s", rank.Rank, wording.Number(float64(rank.HeldCount))))
	}
	return "Now " + strings.Join(counts, ", ") + "."
}

func someIDs(entries []*entry) string {
	const most = 3
	var ids []string
	for _, n := range entries[:min(most, len(entries))] {
		ids = append(ids, n.id)
	}
	return model.Quote(strings.Join(ids, ", "))
}
