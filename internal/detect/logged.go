package detect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// This file turns the journal's episodes into verdicts, and joins them to those of other sources.

// loggedVerdict is what the log alone says of a kind.
func (e *engine) loggedVerdict(kind model.Kind) model.Verdict {
	switch raised := e.journal.where(kind, true); {
	case len(raised) > 0:
		verdict := e.episodeVerdict(raised[0])
		for _, other := range raised[1:] {
			verdict.Evidence = append(verdict.Evidence, fmt.Sprintf("It also logged %s (%s).", other.Cause, times(other.Count)))
			if severity := e.severityOf(other); severity.Compare(verdict.Severity) > 0 {
				verdict.Severity = severity
			}
		}
		return verdict
	case e.Log.Up(), slices.Contains(e.journal.ended, kind), e.Metrics.Up() && e.role == model.RoleAggregated:
		return model.Verdict{Kind: kind, Judgement: model.Healthy}
	default:
		return model.Verdict{Kind: kind, Missing: "the engine's log cannot be read"}
	}
}

func (e *engine) episodeVerdict(ep *episode) model.Verdict {
	verdict := model.Verdict{Kind: ep.Kind, Judgement: model.Faulty, Cause: ep.Cause, Severity: e.severityOf(ep), Evidence: ep.evidence()}
	event := ep.LogEvent
	event.Circumstances |= e.circumstances()
	verdict.Summary, verdict.Remedy = catalogue.DescribeEvent(&event)
	if !e.Metrics.Up() && !e.Metrics.Time.IsZero() && !e.Metrics.Time.After(ep.heard) && !ep.isCondition() {
		verdict.Evidence = append(verdict.Evidence, "The engine has not answered since: it may have crashed.")
	}
	return verdict
}

func (e *engine) severityOf(ep *episode) model.Severity {
	mostFail := float64(ep.Count) >= e.Policy.Thresholds.MinRequests && ep.batches >= 3 && ep.share() >= criticalFailedShare
	switch {
	case ep.Old && e.Settings == nil:
		return model.Info // nothing shows that the process which logged it is the one that runs
	case ep.Cause == catalogue.ReadAfterExpiry:
		return model.Critical
	case ep.Cause == catalogue.SideChannelListenerDied:
		if e.role == model.RolePrefill {
			return model.Critical
		}
	case mostFail && (ep.Kind == model.HandshakeFailed || ep.Kind == model.TransferFailed):
		return model.Critical
	}
	return model.Warning
}

func (ep *episode) evidence() []string {
	var evidence []string
	say := func(format string, args ...any) { evidence = append(evidence, fmt.Sprintf(format, args...)) }
	switch {
	case ep.Old:
		say("The engine logged this before kvscope began to watch it, and it holds until the engine restarts.")
	case ep.isCondition():
		say("The engine logged this at %s, and it holds until the engine restarts.", wording.Clock(ep.First))
	case ep.needsTransfers() && ep.Kind != model.TransportDegraded && ep.among > 0:
		say("It failed %s since %s, while the KV of %s moved.", times(ep.Count), wording.Clock(ep.First), requests(ep.among))
	default:
		say("The engine logged this %s since %s.", times(ep.Count), wording.Clock(ep.First))
	}

	if len(ep.peers) > 0 {
		const most = 3
		var names []string
		for _, known := range ep.peers[:min(most, len(ep.peers))] {
			names = append(names, fmt.Sprintf("%s (%s)", known.peer, times(known.count)))
		}
		if len(ep.peers) > most {
			names = append(names, "others")
		}
		say("The peer: %s.", strings.Join(names, ", "))
	}
	if ep.LocalHash != "" {
		say("This engine's compatibility hash is %.12s, and the peer's %.12s.", ep.LocalHash, ep.RemoteHash)
	}
	if named := ep.Requests; len(named) > 0 {
		// Each read after expiry is an answer that somebody may have to take back.
		lead := "Answers that may be wrong, by prefill's request id"
		if ep.Cause != catalogue.ReadAfterExpiry {
			lead, named = "Among the requests", named[:min(3, len(named))]
		} else if len(named) < ep.Count {
			lead += fmt.Sprintf(" (the first %d; `kvscope explain` on a part of the log names others)", len(named))
		}
		say("%s: %s.", lead, model.Quote(strings.Join(named, ", ")))
	}
	if ep.KeyLine != "" {
		say("From its log: %s", model.Quote(ep.KeyLine))
	}
	if ep.Frame != "" {
		say("Innermost frame of KV transfer: %s.", model.Quote(ep.Frame))
	}
	for _, line := range ep.Transport {
		say("From the transport: %s", model.Quote(line))
	}
	if ep.Where != "" {
		say("What may be private is left out. The whole line is in the engine's log %s; `kvscope explain` on that log quotes it.", ep.Where)
	}
	return evidence
}

// withLog joins another source's verdict to the log's of the same kind. The log
// names a cause where it has one, even if it would not have raised the finding.
func (e *engine) withLog(other model.Verdict) model.Verdict {
	logged := e.loggedVerdict(other.Kind)
	other = e.withFittedRemedy(other)
	if other.Judgement != model.Faulty {
		if logged.Judgement == model.Faulty || other.Judgement == model.Blind && slices.Contains(e.journal.ended, other.Kind) {
			return logged
		}
		return other
	}
	if all := e.journal.where(other.Kind, false); logged.Judgement != model.Faulty && len(all) > 0 && other.Cause == model.Undetermined {
		most := slices.MaxFunc(all, func(a, b *episode) int { return a.Count - b.Count })
		logged = e.episodeVerdict(most)
		logged.Severity = other.Severity
	}
	if logged.Judgement != model.Faulty {
		return other
	}

	// The ranks' entries say more than the log's line about the same fault.
	if logged.Cause == model.Undetermined || other.Cause == catalogue.RanksDisagree && logged.Cause == catalogue.UnknownRequestNotified {
		return backedBy(other, logged)
	}
	return backedBy(logged, other)
}

// explainsFailures reports whether vLLM's count of failed transfers is the failed handshakes over again.
// They need not be raised yet: the log is a round behind the counter.
func (e *engine) explainsFailures() bool {
	var failed float64
	for _, ep := range e.journal.where(model.HandshakeFailed, false) {
		if !ep.isCondition() && e.seen.Sub(ep.heard) < 2*lastingSpan+e.seen.Sub(e.failed.from) {
			failed += float64(ep.Count)
		}
	}
	return failed > 0 && failed >= e.failed.bad/2
}
