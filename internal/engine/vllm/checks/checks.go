// Package checks is the detector of what only vLLM has: its settings, those of NIXL and UCX beneath it, and its side channel.
package checks

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/path"
	"github.com/kvscope/kvscope/internal/model"
)

// Detector follows one engine.
type Detector struct {
	channel sideChannel
	// incompatible are the ways in which it last fitted none of its peers.
	incompatible []model.Verdict
}

// site is an engine with all that a check may ask of it.
type site struct {
	*detector.Engine
	*Detector
	model.Setup
	host model.Host
	path *path.Detector
}

func (d *Detector) siteOf(e *detector.Engine) site {
	return site{e, d, e.Settings.SetupOrZero(), e.Host.Value, path.Of(e)}
}

// vllmSites returns those of the engines that are vLLM's.
func vllmSites(engines []*detector.Engine) []site {
	sites := make([]site, 0, len(engines))
	for _, e := range engines {
		if d, isVLLM := detector.Find[*Detector](e); isVLLM {
			sites = append(sites, d.siteOf(e))
		}
	}
	return sites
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

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	here := d.siteOf(e)
	here.watchSideChannel()
	here.compareWithPeers()
}

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	s := d.siteOf(e)
	s.judgeHandshakes(verdicts)

	mistakes := slices.Concat(s.mistakes(), d.incompatible)
	// UCX warns of any device that it lacks, and goes on with the others. The check shows whether any is left.
	checked := slices.ContainsFunc(mistakes, func(v model.Verdict) bool { return v.Cause == catalogue.UCXDeviceUnavailable })
	if logged := verdicts.Fault(model.Misconfigured, catalogue.UCXDeviceUnavailable); logged != nil && (checked || s.path.IsFast()) {
		logged.Severity = model.Info
	}
	if logged := verdicts.Fault(model.Misconfigured, catalogue.TelemetryOff); logged != nil && (!s.makesTransfers() || s.hasMovedKV()) {
		logged.Severity = model.Info
	}
	for _, mistake := range mistakes {
		verdicts.Add(model.Misconfigured, mistake)
	}
	if s.Settings != nil {
		verdicts.Add(model.Misconfigured, detector.Healthy())
	} else {
		verdicts.Uncovered(model.Misconfigured, "neither the engine's arguments nor its log can be read")
	}
}

func (s site) mistakes() (found []model.Verdict) {
	switch role := s.Account.DeclaredRole; {
	case s.Settings == nil, s.Role == model.RoleAggregated:
	case s.connectorReplaced():
		found = append(found, mistake(catalogue.ConnectorReplaced, model.Warning, "Its arguments have both a NIXL connector and --kv-offloading-size."))
	case s.Account.Part.Unconnected && (role == model.RolePrefill || role == model.RoleDecode):
		found = append(found, mistake(catalogue.ConnectorMissing, model.Warning, "It is declared %s, but its arguments name no KV connector.", role))
	case s.usesNIXL():
		for _, check := range nixlChecks {
			if verdict := check(s); verdict.Judgement == model.Faulty {
				found = append(found, verdict)
			}
		}
	}
	return found
}

func (s site) usesNIXL() bool {
	return s.Account.Part.Connected && (s.Settings.Has(model.ConnectorPull, model.ConnectorPush) || !s.Settings.Has(model.ConnectorWritten))
}

func mistake(cause model.Cause, severity model.Severity, format string, args ...any) model.Verdict {
	// Host facts may come from a recording, which anybody may have written.
	const maxEvidenceBytes = 600
	return detector.Fault(cause, severity, model.CleanText(fmt.Sprintf(format, args...), maxEvidenceBytes))
}

// connectorReplaced is false once a NIXL connector shows all the same.
func (s site) connectorReplaced() bool {
	return s.Offloading && s.Settings.Has(model.ConnectorPull, model.ConnectorPush) && !s.Metrics.Value.NIXL && len(s.State.Value) == 0
}

// hasMovedKV reports whether this start of the engine has completed a transfer.
func (s site) hasMovedKV() bool {
	return s.Account.Transfers.Count > 0 || s.Account.Compat.Mode == model.ConnectorPush && s.Report.Intake.Ever
}

func (s site) skipsHashCheck() bool {
	enforced := model.DetailsOf(s.State.Value).EnforcesCompatHash
	return s.SkipsHashCheck || enforced != nil && !*enforced
}

func (s site) portInUse() model.Verdict {
	if c := s.channel; c.clash != "" && s.Now.Sub(c.clashFrom) >= settleFor {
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
	mayBeReached := s.path.PeerInNetwork || s.Host.Time.IsZero() && (!contained || s.path.PeerInSight)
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
	if s.Account.Role == model.RolePrefill || cmp.Or(model.DetailsOf(s.State.Value).FailurePolicy, s.FailurePolicy) != "recompute" {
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
func (s site) makesTransfers() bool {
	if s.Account.Compat.Mode == model.ConnectorPush {
		return s.Account.Role != model.RoleDecode
	}
	return s.Account.Role != model.RolePrefill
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
