package checks

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/logged"
	"github.com/kvscope/kvscope/internal/model"
)

// This file compares an engine's settings with those of the peers in sight.

// difference is one setting in which two engines differ. It is not sure where they may yet fit.
type difference struct {
	setting, here, there string
	sure                 bool
}

type differences []difference

func (d *differences) compare(setting, here, there string, sure bool) {
	if here != "" && there != "" && here != there {
		*d = append(*d, difference{setting, here, there, sure && here != model.Auto && there != model.Auto})
	}
}

func (d differences) sure() bool {
	return slices.ContainsFunc(d, func(one difference) bool { return one.sure })
}

func (d differences) evidence(peer site) string {
	var parts []string
	for _, one := range d {
		parts = append(parts, fmt.Sprintf("%s (%s here, %s there)", one.setting, one.here, one.there))
	}
	return fmt.Sprintf("It differs from %s in %s.", peer.Name, strings.Join(parts, ", "))
}

func (s site) compatHash() string { return model.DetailsOf(s.State.Value).CompatHash }

// hashedDifferences are those for which the handshake fails its check.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/metadata.py#L126
func (s site) hashedDifferences(peer site) differences {
	here, there := s.Account.Compat, peer.Account.Compat
	hashed := s.compatHash() != "" && peer.compatHash() != ""
	if hashed && s.compatHash() == peer.compatHash() {
		return nil
	}
	var d differences
	d.compare("vLLM version", here.Version, there.Version, true)
	d.compare("model name or path", here.Model, there.Model, true)
	d.compare("--dtype", here.DType, there.DType, true)
	d.compare("--kv-cache-dtype", here.CacheDType, there.CacheDType, true)
	d.compare("attention backend", here.AttentionBackend, there.AttentionBackend, true)
	d.compare("hybrid cache manager", here.HybridCache, there.HybridCache, true)
	// Only some methods are hashed, and only by newer vLLM.
	d.compare("speculative decoding", here.Speculation, there.Speculation, false)
	d.compare("connector", string(here.Mode), string(there.Mode), true)
	if hashed {
		d.compare("compatibility hash", fmt.Sprintf("%.12s", s.compatHash()), fmt.Sprintf("%.12s", peer.compatHash()), true)
	}
	return d
}

func (s site) topologyDifferences(peer site) differences {
	here, there := s.Account.Compat, peer.Account.Compat
	var d differences
	if a, b := here.BlockSize, there.BlockSize; a > 0 && b > 0 {
		// Decode's blocks must be a whole number of prefill's.
		d.compare("block size", strconv.Itoa(a), strconv.Itoa(b), a%b != 0 && (b%a != 0 || s.Account.Role == model.RoleDecode))
	}
	if a, b := here.TensorParallel, there.TensorParallel; a > 0 && b > 0 {
		d.compare("tensor-parallel size", strconv.Itoa(a), strconv.Itoa(b), a%b != 0 && b%a != 0)
	}
	// MLA models and host buffers are exempt, and neither always shows.
	d.compare("KV cache layout", here.Layout, there.Layout, false)
	return d
}

func (s site) revisionDifferences(peer site) differences {
	var d differences
	d.compare("--revision", s.Account.Compat.Revision, peer.Account.Compat.Revision, true)
	return d
}

// comparisons give the cause of each kind of difference, and the cause of the handshake that fails of it.
var comparisons = []struct {
	cause, failsAs model.Cause
	compare        func(s, peer site) differences
}{
	{catalogue.HashedSettingsDiffer, catalogue.CompatHashMismatch, site.hashedDifferences},
	{catalogue.TopologyDiffers, catalogue.TopologyMismatch, site.topologyDifferences},
	{catalogue.RevisionDiffers, "", site.revisionDifferences},
}

// compareWithPeers finds the ways in which an engine fits none of its peers. They are
// reported on the side that receives, so that a pair has one finding.
func (s site) compareWithPeers() {
	var peers []site
	if s.Account.Role != model.RolePrefill && s.usesNIXL() {
		peers = vllmSites(s.Peers())
	}
	if len(peers) == 0 {
		s.incompatible = nil
		return
	}
	// Arguments and running values may differ in good health, so like is compared with like.
	peers = slices.DeleteFunc(peers, func(peer site) bool {
		alike := s.Metrics.Up() && peer.Metrics.Up() || s.Metrics.Time.IsZero() && peer.Metrics.Time.IsZero()
		return peer.Account.Role == model.RoleDecode || !alike
	})
	if len(peers) == 0 {
		return
	}

	s.incompatible = nil
	for _, comparison := range comparisons {
		if slices.ContainsFunc(peers, func(peer site) bool { return !comparison.compare(s, peer).sure() }) {
			continue
		}
		verdict := mistake(comparison.cause, model.Warning, "%s", comparison.compare(s, peers[0]).evidence(peers[0]))
		if harmless := s.whyNoWarning(peers[0], comparison.cause, comparison.failsAs); harmless != "" {
			verdict.Severity, verdict.Evidence = model.Info, append(verdict.Evidence, harmless)
		}
		s.incompatible = append(s.incompatible, verdict)
	}
}

func (s site) whyNoWarning(peer site, cause, failsAs model.Cause) string {
	switch {
	case slices.ContainsFunc(logged.Of(s.Engine).Raised(model.HandshakeFailed), func(ep *logged.Episode) bool { return ep.Cause == failsAs }):
		return "Its handshakes fail of this; see that finding."
	case s.Account.Role == model.RoleUnknown && peer.Account.Role == model.RoleUnknown:
		return "Neither engine declares a role, so they may not be a pair."
	case cause == catalogue.HashedSettingsDiffer && s.skipsHashCheck():
		return "The handshake's check is turned off."
	case cause != catalogue.RevisionDiffers && s.hasMovedKV():
		return "It does get KV, so it has other peers."
	default:
		return ""
	}
}

// explainMismatch names the settings behind a failed handshake, if that peer is in sight.
func (s site) explainMismatch(cause model.Cause) []string {
	for _, comparison := range comparisons {
		if comparison.failsAs != cause {
			continue
		}
		for _, peer := range vllmSites(s.Peers()) {
			if d := comparison.compare(s, peer); len(d) > 0 && logged.Of(s.Engine).MayHaveDialled(peer.Engine) {
				return []string{d.evidence(peer)}
			}
		}
	}
	return nil
}
