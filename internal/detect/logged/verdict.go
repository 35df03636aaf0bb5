package logged

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// mostNamed is how many peers and requests a finding names.
const mostNamed = 3

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	for _, kind := range model.Kinds {
		for i, ep := range d.Raised(kind) {
			verdict := ep.Verdict(e)
			if i > 0 && !kind.PerCause() {
				verdict.Evidence = []string{fmt.Sprintf("It also logged %s (%s).", ep.Cause, wording.Times(ep.Count))}
			}
			verdicts.Add(kind, verdict)
		}
	}
	// An engine logs any fault of these kinds, so a quiet log speaks for its health. Of the others it logs only some.
	for _, kind := range []model.Kind{model.HandshakeFailed, model.TransportDegraded, model.Misconfigured} {
		if e.Log.Up() || e.Metrics.Up() && e.Account.Role == model.RoleAggregated {
			verdicts.Add(kind, detector.Healthy())
		} else {
			verdicts.Uncovered(kind, "the engine's log cannot be read")
		}
	}
}

// Verdict words the episode as a fault.
func (ep *Episode) Verdict(e *detector.Engine) model.Verdict {
	verdict := detector.Fault(ep.Cause, ep.severity(e), ep.evidence()...)
	verdict.Kind, verdict.Summary, verdict.Remedy, verdict.Circumstances = ep.Kind, ep.Summary, ep.Remedy, ep.Circumstances
	if !e.Metrics.Up() && !e.Metrics.Time.IsZero() && !e.Metrics.Time.After(ep.heard) && !isCondition(ep.LogEvent) {
		detector.Say(&verdict, "The engine has not answered since: it may have crashed.")
	}
	return verdict
}

func (ep *Episode) severity(e *detector.Engine) model.Severity {
	mostFail := ep.lasts(share.Test{Fewest: e.MinRequests(), Share: model.CriticalFailedShare})
	switch {
	case ep.Old && e.Settings == nil:
		return model.Info // nothing shows that the process which logged it is the one that runs
	case ep.Cause == catalogue.TCPFallback && !e.Links.NodeHasRDMA:
		return model.Info // the node has nothing faster
	case ep.Cause == catalogue.RoCEGIDMissing && e.Account.Life.Delivered() > 0:
		return model.Info // the transport tries every card, and KV moves over another
	case ep.Cause == catalogue.ReadAfterExpiry:
		return model.Critical
	case ep.Cause == catalogue.SideChannelListenerDied:
		if e.Account.Role == model.RolePrefill || e.Account.Part.Paired {
			return model.Critical
		}
	case mostFail && (ep.Kind == model.HandshakeFailed || ep.Kind == model.TransferFailed):
		return model.Critical
	}
	return model.Warning
}

func (ep *Episode) evidence() []string {
	var evidence []string
	say := func(format string, args ...any) { evidence = append(evidence, fmt.Sprintf(format, args...)) }
	switch {
	case ep.Old:
		say("The engine logged this before kvscope began to watch it, and it holds until the engine restarts.")
	case isCondition(ep.LogEvent):
		say("The engine logged this at %s, and it holds until the engine restarts.", wording.Clock(ep.First))
	case ep.needsTransfers() && ep.Kind != model.TransportDegraded && ep.among > 0:
		say("It failed %s since %s, while the KV of %s moved.", wording.Times(ep.Count), wording.Clock(ep.First), wording.Requests(ep.among))
	default:
		say("The engine logged this %s since %s.", wording.Times(ep.Count), wording.Clock(ep.First))
	}

	if len(ep.peers) > 0 {
		var names []string
		for _, known := range ep.peers[:min(mostNamed, len(ep.peers))] {
			names = append(names, fmt.Sprintf("%s (%s)", known.peer, wording.Times(known.count)))
		}
		if len(ep.peers) > mostNamed {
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
			lead, named = "Among the requests", named[:min(mostNamed, len(named))]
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
