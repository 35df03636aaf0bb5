package detect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file checks an engine's settings, and joins the mistakes to those that its log shows.

// site is an engine with its settings and surroundings at hand.
type site struct {
	*engine
	model.Setup
	host model.Host
}

// company is where an engine's process has been seen to have peers. It outlasts a peer's restart.
type company struct {
	owner                                  process
	peerInSight, peerOnNode, peerInNetwork bool
	// peerApart and peerBeside are set by a peer outside, and inside, its PID and IPC namespaces.
	peerApart, peerBeside bool
}

// check returns a zero verdict if it finds no mistake.
type check func(site) model.Verdict

var nixlChecks = []check{
	site.portInUse, site.addressNotLocal, site.onLoopback,
	site.memlock, site.rdmaNotInContainer, site.expandableSegments, site.efaWithUCX,
	site.noControlChannel, site.excludesCUDA, site.excludesCUDAIPC, site.excludesRDMA, site.deviceUnavailable, site.ncclOnly,
	site.noFastPathOnNode, site.mixedCards, site.multiNodeNVLinkOff,
	site.telemetryOff, site.telemetryPortShared, site.recomputePolicy, site.hashCheckOff,
}

func mistake(cause model.Cause, severity model.Severity, format string, args ...any) model.Verdict {
	// Host facts may come from a recording, which anybody may have written.
	const maxEvidenceBytes = 600
	evidence := model.CleanText(fmt.Sprintf(format, args...), maxEvidenceBytes)
	return model.Verdict{Kind: model.Misconfigured, Judgement: model.Faulty, Cause: cause, Severity: severity, Evidence: []string{evidence}}
}

func warnIf(hurts bool) model.Severity {
	if hurts {
		return model.Warning
	}
	return model.Info
}

func (e *engine) misconfiguredVerdict(p *pool) model.Verdict {
	verdict := model.Verdict{Kind: model.Misconfigured, Judgement: model.Healthy, Causes: slices.Concat(e.mistakes(p), e.judgeMisfits(p))}
	for _, ep := range e.journal.where(model.Misconfigured, true) {
		logged := e.episodeVerdict(ep)
		at := slices.IndexFunc(verdict.Causes, func(v model.Verdict) bool { return v.Cause == ep.Cause })
		// UCX warns of any device that it lacks, and goes on with the others. The settings show whether any is left.
		if ep.Cause == catalogue.UCXDeviceUnavailable && (at >= 0 || e.route.isFast()) {
			logged.Severity = model.Info
		}
		if ep.Cause == catalogue.TelemetryOff && (!e.makesTransfers() || e.hasMovedKV()) {
			logged.Severity = model.Info
		}
		if at < 0 {
			verdict.Causes = append(verdict.Causes, logged)
			continue
		}
		joined := backedBy(verdict.Causes[at], logged)
		joined.Summary, joined.Remedy = logged.Summary, logged.Remedy
		verdict.Causes[at] = joined
	}
	switch {
	case len(verdict.Causes) > 0:
		verdict.Judgement = model.Faulty
	case e.Settings == nil && !e.Log.Up() && (!e.Metrics.Up() || e.role != model.RoleAggregated):
		verdict.Judgement, verdict.Missing = model.Blind, "neither the engine's arguments nor its log can be read"
	}
	return verdict
}

func (e *engine) mistakes(p *pool) []model.Verdict {
	role := e.declaredRole()
	switch s := e.Settings; {
	case s == nil, e.Role == model.RoleAggregated:
		return nil
	case e.connectorReplaced():
		return []model.Verdict{mistake(catalogue.ConnectorReplaced, model.Warning, "Its arguments have both a NIXL connector and --kv-offloading-size.")}
	case e.lacksConnector() && (role == model.RolePrefill || role == model.RoleDecode):
		return []model.Verdict{mistake(catalogue.ConnectorMissing, model.Warning, "It is declared %s, but its arguments name no KV connector.", role)}
	case !e.usesNIXL():
		return nil
	}

	e.noteCompany(p)
	here := site{engine: e, Setup: e.Settings.Setup, host: e.Host.Value}
	var found []model.Verdict
	for _, check := range nixlChecks {
		if verdict := check(here); verdict.Judgement == model.Faulty {
			found = append(found, verdict)
		}
	}
	return found
}

func (e *engine) noteCompany(p *pool) {
	c := &e.company
	if owner := e.launcher(); owner != c.owner {
		*c = company{owner: owner}
	}
	for _, peer := range e.peers(p) {
		c.peerOnNode = c.peerOnNode || !peer.Host.Time.IsZero()
		c.peerInSight, c.peerInNetwork = true, c.peerInNetwork || e.sharesNetwork(peer)
		if here, there := e.Host.Value.Neighbourhood, peer.Host.Value.Neighbourhood; here != "" && there != "" {
			c.peerApart, c.peerBeside = c.peerApart || here != there, c.peerBeside || here == there
		}
	}
}

// connectorReplaced is false once a NIXL connector shows all the same.
func (e *engine) connectorReplaced() bool {
	return e.setup().Offloading && e.Settings.Has(model.ConnectorPull, model.ConnectorPush) && !e.Metrics.Value.NIXL && len(e.State.Value) == 0
}

// blamingConnector clears the router of a loss on a decode that could not have received anything.
func (e *engine) blamingConnector(verdict model.Verdict) model.Verdict {
	if verdict.Judgement == model.Faulty && e.lacksConnector() {
		verdict.Cause, verdict.CauseEvidence = model.Undetermined, "It has no KV connector, so nothing that a router sends could bring it KV."
		_, verdict.Remedy = catalogue.Describe(model.Misconfigured, catalogue.ConnectorMissing)
	}
	return verdict
}

// hasMovedKV reports whether this start of the engine has completed a transfer.
func (e *engine) hasMovedKV() bool {
	life := e.meter.totals
	return life.transfers > 0 || e.compat.Mode == model.ConnectorPush && e.intake.everArrived
}

func (e *engine) skipsHashCheck() bool {
	enforced := model.DetailsOf(e.State.Value).EnforcesCompatHash
	return e.setup().SkipsHashCheck || enforced != nil && !*enforced
}

func (s site) portInUse() model.Verdict {
	if c := s.channel; c.clash != "" && s.seen.Sub(c.clashFrom) >= settleFor {
		return mistake(catalogue.SideChannelPortInUse, model.Warning, "%s", c.clash)
	}
	return model.Verdict{}
}

func (s site) addressNotLocal() model.Verdict {
	address := s.sideChannelAddress()
	if !s.hasSideChannel() || !address.IsGlobalUnicast() || s.channel.bound.IsValid() || len(s.host.Addresses) == 0 || slices.Contains(s.host.Addresses, address) {
		return model.Verdict{}
	}
	return mistake(catalogue.SideChannelAddressNotLocal, model.Warning, "VLLM_NIXL_SIDE_CHANNEL_HOST is %s, and the engine's addresses are %v.", address, s.host.Addresses)
}

func (s site) onLoopback() model.Verdict {
	address := cmp.Or(s.channel.bound.Addr(), s.sideChannelAddress())
	contained := s.Kubernetes || s.host.Isolated
	// Without host facts, an engine outside a pod, or with a peer in sight, has the benefit of the doubt.
	mayBeReached := s.company.peerInNetwork || s.Host.Time.IsZero() && (!contained || s.company.peerInSight)
	if !s.hasSideChannel() || !address.IsLoopback() && !address.IsUnspecified() || mayBeReached {
		return model.Verdict{}
	}
	where := "Its side channel is on " + address.String()
	if s.SideChannelHost == "" && s.AllVariables {
		where = "VLLM_NIXL_SIDE_CHANNEL_HOST is not set, so its side channel is on localhost"
	}
	switch {
	case address.IsUnspecified():
		// It listens everywhere, and AIBrix's router gives decode the pod's address in place of this one.
		return mistake(catalogue.SideChannelOnLoopback, model.Info, "%s. That works only if the router puts the engine's address into remote_host.", where)
	case !s.isDialled():
		return mistake(catalogue.SideChannelOnLoopback, model.Info, "%s. Nobody dials a decode that pulls, so this does no harm now.", where)
	case contained:
		return mistake(catalogue.SideChannelOnLoopback, model.Warning, "%s, inside a pod or container that holds no peer.", where)
	default:
		return mistake(catalogue.SideChannelOnLoopback, model.Info, "%s. Only a peer on this node can use it.", where)
	}
}

func (s site) recomputePolicy() model.Verdict {
	if s.role == model.RolePrefill || cmp.Or(model.DetailsOf(s.State.Value).FailurePolicy, s.FailurePolicy) != "recompute" {
		return model.Verdict{}
	}
	return mistake(catalogue.RecomputePolicy, model.Info, "Its kv_load_failure_policy is recompute.")
}

// telemetryOff only informs: Dynamo sets it on every worker, and several versions of NIXL overrule it. One that does not logs so.
func (s site) telemetryOff() model.Verdict {
	if !s.TelemetryOff {
		return model.Verdict{}
	}
	return mistake(catalogue.TelemetryOff, model.Info, "Its environment turns NIXL_TELEMETRY_ENABLE off.")
}

// makesTransfers is true for decode in pull mode and prefill in push mode, and where the role is not known.
func (e *engine) makesTransfers() bool {
	if e.compat.Mode == model.ConnectorPush {
		return e.role != model.RoleDecode
	}
	return e.role != model.RolePrefill
}

func (s site) telemetryPortShared() model.Verdict {
	if ranks := max(len(s.State.Value), len(s.Links.GPUs)); s.TelemetryPort && ranks > 1 {
		return mistake(catalogue.TelemetryPortShared, model.Info, "NIXL_TELEMETRY_EXPORTER is prometheus, and it has %d ranks on this node.", ranks)
	}
	return model.Verdict{}
}

func (s site) hashCheckOff() model.Verdict {
	if !s.skipsHashCheck() {
		return model.Verdict{}
	}
	return mistake(catalogue.HashCheckOff, model.Info, "Its enforce_handshake_compat is false.")
}
