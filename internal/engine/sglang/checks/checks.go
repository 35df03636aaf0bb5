// Package checks is the detector of the mistakes that SGLang's settings show before any traffic.
package checks

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/path"
	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/model"
)

// Detector follows one engine.
type Detector struct {
	// mismatch is how it last differed from every prefill in sight.
	mismatch model.Verdict
}

// site is an engine with all that a check may ask of it.
type site struct {
	*detector.Engine
	model.Setup
	backend model.Connector
	host    model.Host
	path    *path.Detector
}

func siteOf(e *detector.Engine) site {
	backend, _ := e.Settings.Connector(model.ConnectorWritten)
	return site{e, e.Settings.SetupOrZero(), backend, e.Host.Value, path.Of(e)}
}

// Each check returns a zero verdict if it finds no mistake.
var checks = []func(site) model.Verdict{site.onLoopback, site.fakeBackend, site.onTCP, site.metricsOff}

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	if mismatch, compared := siteOf(e).compareWithPeers(); compared {
		d.mismatch = mismatch
	}
}

// Judge implements detector.Detector.
func (d *Detector) Judge(e *detector.Engine, verdicts *detector.Verdicts) {
	if e.Settings == nil {
		verdicts.Uncovered(model.Misconfigured, "neither the engine's arguments nor its log can be read")
		return
	}
	verdicts.Add(model.Misconfigured, detector.Healthy())
	if !e.Settings.HandsOver() {
		return
	}
	verdicts.Add(model.Misconfigured, d.mismatch)
	for _, check := range checks {
		verdicts.Add(model.Misconfigured, check(siteOf(e)))
	}
}

func mistake(cause model.Cause, severity model.Severity, format string, args ...any) model.Verdict {
	// Host facts may come from a recording, which anybody may have written.
	const maxEvidenceBytes = 600
	return detector.Fault(cause, severity, model.CleanText(fmt.Sprintf(format, args...), maxEvidenceBytes))
}

func (s site) onLoopback() model.Verdict {
	reachable := slices.ContainsFunc(s.Sockets.Value.Listening, func(a netip.AddrPort) bool {
		return int(a.Port()) == s.SideChannelPort && !a.Addr().IsLoopback()
	})
	contained := s.Kubernetes || s.host.Isolated
	// Without host facts, an engine outside a pod, or with a peer in sight, has the benefit of the doubt.
	mayBeReached := s.path.PeerInNetwork || s.Host.Time.IsZero() && (!contained || s.path.PeerInSight)
	switch {
	case !launch.IsLoopback(s.SideChannelHost) || reachable || mayBeReached || s.Account.Transfers.Count > 0:
		return model.Verdict{}
	case contained:
		// A launcher that chooses the port may choose the host too.
		return mistake(catalogue.BootstrapOnLoopback, detector.WarnIf(!s.MayChoosePort), "Its --host is %s, inside a pod or container that holds no decode.", s.SideChannelHost)
	default:
		return mistake(catalogue.BootstrapOnLoopback, model.Info, "Its --host is %s. Only a decode on this node can use it.", s.SideChannelHost)
	}
}

func (s site) fakeBackend() model.Verdict {
	if s.backend.Name != "fake" {
		return model.Verdict{}
	}
	return mistake(catalogue.FakeBackend, model.Warning, "Its --disaggregation-transfer-backend is fake.")
}

// onTCP foresees the choice of Mooncake, which takes TCP when it is told to, and when it finds no RDMA device:
// https://github.com/kvcache-ai/Mooncake/blob/v0.3.12.post1/mooncake-transfer-engine/src/transfer_engine_impl.cpp#L366
func (s site) onTCP() model.Verdict {
	opensNone, nodeHasRDMA := s.host.Verbs != nil && *s.host.Verbs == 0, len(s.host.RDMA) > 0
	var cards []string
	for _, card := range s.host.RDMA {
		cards = append(cards, card.Name)
	}
	// Where all that shows of the deployment is on this node, the KV may never cross a network.
	severity := detector.WarnIf(s.Kubernetes || !s.path.PeerOnNode)
	switch isMooncake := strings.HasPrefix(s.backend.Name, "mooncake"); {
	case s.path.IsFast():
		return model.Verdict{}
	case s.OnlyTCP && nodeHasRDMA:
		return mistake(catalogue.MooncakeOnTCP, severity, "The node has active RDMA cards (%s), but MC_FORCE_TCP or the backend mooncake_tcp forces TCP.", strings.Join(cards, ", "))
	case opensNone && nodeHasRDMA && s.backend.Name != "fake":
		return mistake(catalogue.RDMANotInContainer, severity,
			"The node has active RDMA cards (%s), but the engine's /dev/infiniband has no device that it may open.", strings.Join(cards, ", "))
	case !isMooncake || !opensNone || s.OnlyTCP:
		return model.Verdict{}
	case s.RDMADevices != "":
		return mistake(catalogue.MooncakeOnTCP, severity, "Its --disaggregation-ib-device names %s, but it can open no RDMA device.", s.RDMADevices)
	default:
		return mistake(catalogue.MooncakeOnTCP, model.Info, "It can open no RDMA device, and the node shows none.")
	}
}

func (s site) metricsOff() model.Verdict {
	if !s.MetricsOff || s.Metrics.Up() || s.Headless() {
		return model.Verdict{}
	}
	return mistake(catalogue.MetricsOff, model.Info, "Its arguments lack --enable-metrics.")
}
