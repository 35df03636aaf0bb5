package detect

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// This file words what the strandedDetector has found, and weighs it.

func (e *engine) strandedVerdict(unclear string) model.Verdict {
	d := &e.stranded
	switch {
	case e.State.Up() && e.holdsBlocks() && (d.raisedByEntries() || d.expired.raised):
		return e.entriesVerdict()
	case e.State.Up() && (!e.holdsBlocks() || e.entriesShowLeaks()):
		return model.Verdict{Kind: model.BlocksStranded, Judgement: model.Healthy}
	case d.raisedByEntries() && !d.expired.raised:
		return model.Verdict{Kind: model.BlocksStranded, Missing: "the workers' memory cannot be read"}
	case e.Log.Up(): // it counts the expiries where the metrics do not
		return e.verdict(model.BlocksStranded, e.holdsBlocks(), unclear, e.meter.lost, e.counterVerdict)
	default:
		return e.verdict(model.BlocksStranded, e.holdsBlocks(), unclear, e.lacks(model.ExpiredRequests), e.counterVerdict)
	}
}

// entriesShowLeaks is false for some recordings. Where heartbeats may renew an entry,
// only its deadline tells whether it waits in decode's queue or is about to expire.
func (e *engine) entriesShowLeaks() bool {
	held := e.terms()
	mayRenew := held.heartbeats || !held.exact && e.Metrics.Time.IsZero()
	return !e.sendQueue.nameless && (!e.sendQueue.untimed || !mayRenew)
}

func (e *engine) counterVerdict() model.Verdict {
	if !e.stranded.expired.raised {
		return model.Verdict{Judgement: model.Healthy}
	}
	verdict := model.Verdict{Judgement: model.Faulty, Cause: model.Undetermined, Severity: model.Warning}
	verdict.Evidence = append([]string{e.stranded.expired.evidence()}, e.cacheEvidence()...)
	if example := e.stranded.unclaimed.example; example != "" {
		verdict.Evidence = append(verdict.Evidence, "The last that was seen stranded is "+model.Quote(example)+".")
	}
	if failure := e.State.Failure; failure != nil && !slices.Contains(model.ExpectedReasons, failure.Reason) {
		verdict.Evidence = append(verdict.Evidence, "The workers' memory would show more, but cannot be read: "+failure.Detail+".")
	}
	if e.starved() {
		verdict.Severity = model.Critical
	}
	return verdict
}

func (e *engine) cacheEvidence() []string {
	usage, known := e.Metrics.Value.Gauges[model.CacheUsage]
	if !known || !e.Metrics.Up() {
		return nil
	}
	return []string{fmt.Sprintf("Its KV cache is %s full, with %s running.", wording.Percent(usage), requests(e.meter.totals.running))}
}

func (e *engine) entriesVerdict() model.Verdict {
	d, l, held := &e.stranded, &e.sendQueue, e.terms()
	verdict := model.Verdict{Kind: model.BlocksStranded, Judgement: model.Faulty, Cause: catalogue.NeverClaimed, Severity: model.Warning}
	say := func(format string, args ...any) {
		verdict.Evidence = append(verdict.Evidence, fmt.Sprintf(format, args...))
	}
	stuck := map[*entry]bool{}
	for _, n := range slices.Concat(d.endless, d.blocked) {
		stuck[n] = true
	}
	stranded := l.where(func(n *entry) bool { return n.unclaimed || stuck[n] })
	named, expireIn := stranded, time.Duration(math.MaxInt64)

	switch {
	case len(d.endless) > 0:
		named = d.endless
	case len(d.blocked) > 0 && d.named.cause == catalogue.ExpiryBlocked:
		named = d.blocked
	}
	if d.named.cause != "" {
		verdict.Cause, verdict.CauseEvidence = d.named.cause, d.named.evidence
		if !d.named.at.Equal(l.readAt) {
			verdict.CauseEvidence = "At " + wording.Clock(d.named.at) + ": " + d.named.evidence
		}
	}
	if len(d.blocked)+len(d.endless) == 0 && len(stranded) > 0 {
		expireIn = held.lease - l.readAt.Sub(stranded[0].born)
	}

	if u := &d.unclaimed; u.raised {
		say("No decode claimed the blocks of %s since %s: %s of those that this engine prefilled.", requests(u.bad), wording.Clock(u.from), about(u.share()))
	} else if d.expired.raised {
		say("%s", d.expired.evidence())
	}
	if len(named) > 0 {
		say("It holds %s, of which %s are stranded; the oldest is at least %s old, with a lease of %s. Among them: %s.",
			requests(float64(l.count)), wording.Number(float64(len(stranded))), wording.Duration(l.readAt.Sub(named[0].born)), wording.Duration(held.lease), someIDs(named))
	} else if example := d.unclaimed.example; example != "" {
		say("None of them is held now; the last was %s.", model.Quote(example))
	} else if len(l.ordered) > 0 {
		say("It holds %s. The oldest: %s.", requests(float64(l.count)), someIDs(l.ordered))
	}

	harm := e.harmOf(len(stranded), expireIn)
	if harm.known && len(stranded) > 0 {
		say("%s", harm.evidence())
	} else if d.expired.raised {
		verdict.Evidence = append(verdict.Evidence, e.cacheEvidence()...)
	}
	unmetered := verdict.Cause == catalogue.NeverClaimed && len(d.finished.marks) == 0
	if unmetered {
		say("Its metrics are not read, so that share counts only the requests that were seen held. These may be cancellations.")
	}
	switch resting := l.readAt.Sub(l.steppedAt) > held.patience(); {
	case resting && len(stranded) > 0:
		say("The engine is idle, and frees what is overdue with its next request.")
	case harm.critical(d.unclaimed.share()), len(stranded) == 0 && e.starved():
		verdict.Severity = model.Critical
	case unmetered && e.isHeadless():
		verdict.Severity = model.Info // the node that serves its metrics can judge better
	}
	return verdict
}

func (l *sendQueue) whyBlocked(blocked []*entry) string {
	count := requests(float64(len(blocked)))
	if !blocked[0].overdue() {
		return fmt.Sprintf("%s are not due for up to %s, which is more than a lease: their deadlines may come from another node's clock.", count, wording.Duration(blocked[0].left))
	}
	overdue := fmt.Sprintf("%s passed their deadline up to %s ago", count, wording.Duration(l.readAt.Sub(blocked[0].overdueFrom)))
	if l.untimed && len(l.where(func(n *entry) bool { return !n.overdue() })) > 0 {
		return overdue + ", beside others whose lease still runs. Their deadlines are not known, so which is which is a guess."
	}
	if first := l.ordered[0]; !first.overdue() {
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
