package detect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// This file compares an engine's settings with those of the peers in sight.

// peers are the engines of the pool that this one may exchange KV with.
func (e *engine) peers(p *pool) []*engine {
	return slices.DeleteFunc(slices.Clone(p.now.node), func(other *engine) bool {
		sameServer := other == e || other.Sockets.Value.PID != 0 && other.Sockets.Value.PID == e.Sockets.Value.PID
		return sameServer || other.Pool != e.Pool || !other.usesNIXL() || other.role == e.role && e.role != model.RoleUnknown
	})
}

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

func (d differences) evidence(peer *engine) string {
	var parts []string
	for _, one := range d {
		parts = append(parts, fmt.Sprintf("%s (%s here, %s there)", one.setting, one.here, one.there))
	}
	return fmt.Sprintf("It differs from %s in %s.", peer.Name, strings.Join(parts, ", "))
}

func (e *engine) compatHash() string { return model.DetailsOf(e.State.Value).CompatHash }

func (e *engine) hashedDifferences(peer *engine) differences {
	here, there := e.compat, peer.compat
	hashed := e.compatHash() != "" && peer.compatHash() != ""
	if hashed && e.compatHash() == peer.compatHash() {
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
		d.compare("compatibility hash", fmt.Sprintf("%.12s", e.compatHash()), fmt.Sprintf("%.12s", peer.compatHash()), true)
	}
	return d
}

func (e *engine) topologyDifferences(peer *engine) differences {
	here, there := e.compat, peer.compat
	var d differences
	if a, b := here.BlockSize, there.BlockSize; a > 0 && b > 0 {
		// Decode's blocks must be a whole number of prefill's.
		d.compare("block size", strconv.Itoa(a), strconv.Itoa(b), a%b != 0 && (b%a != 0 || e.role == model.RoleDecode))
	}
	if a, b := here.TensorParallel, there.TensorParallel; a > 0 && b > 0 {
		d.compare("tensor-parallel size", strconv.Itoa(a), strconv.Itoa(b), a%b != 0 && b%a != 0)
	}
	// MLA models and host buffers are exempt, and neither always shows.
	d.compare("KV cache layout", here.Layout, there.Layout, false)
	return d
}

func (e *engine) revisionDifferences(peer *engine) differences {
	var d differences
	d.compare("--revision", e.compat.Revision, peer.compat.Revision, true)
	return d
}

// comparisons give each misfit's cause, and the cause of the handshake that fails of it.
var comparisons = []struct {
	cause, failsAs model.Cause
	compare        func(e, peer *engine) differences
}{
	{catalogue.HashedSettingsDiffer, catalogue.CompatHashMismatch, (*engine).hashedDifferences},
	{catalogue.TopologyDiffers, catalogue.TopologyMismatch, (*engine).topologyDifferences},
	{catalogue.RevisionDiffers, "", (*engine).revisionDifferences},
}

// judgeMisfits finds the ways in which an engine fits none of its peers. They are
// reported on the side that receives, so that a pair has one finding.
func (e *engine) judgeMisfits(p *pool) []model.Verdict {
	peers := e.peers(p)
	if len(peers) == 0 || e.role == model.RolePrefill || !e.usesNIXL() {
		e.misfits = nil
		return nil
	}
	// Arguments and running values may differ in good health, so like is compared with like.
	peers = slices.DeleteFunc(peers, func(peer *engine) bool {
		alike := e.Metrics.Up() && peer.Metrics.Up() || e.Metrics.Time.IsZero() && peer.Metrics.Time.IsZero()
		return peer.role == model.RoleDecode || !alike
	})
	if len(peers) == 0 {
		return e.misfits
	}

	e.misfits = nil
	for _, comparison := range comparisons {
		if slices.ContainsFunc(peers, func(peer *engine) bool { return !comparison.compare(e, peer).sure() }) {
			continue
		}
		verdict := mistake(comparison.cause, model.Warning, "%s", comparison.compare(e, peers[0]).evidence(peers[0]))
		if harmless := e.whyMisfitIsNoWarning(peers[0], comparison.cause, comparison.failsAs); harmless != "" {
			verdict.Severity, verdict.Evidence = model.Info, append(verdict.Evidence, harmless)
		}
		e.misfits = append(e.misfits, verdict)
	}
	return e.misfits
}

func (e *engine) whyMisfitIsNoWarning(peer *engine, cause, failsAs model.Cause) string {
	switch {
	case e.journal.hasRaised(model.HandshakeFailed, failsAs):
		return "Its handshakes fail of this; see that finding."
	case e.role == model.RoleUnknown && peer.role == model.RoleUnknown:
		return "Neither engine declares a role, so they may not be a pair."
	case cause == catalogue.HashedSettingsDiffer && e.skipsHashCheck():
		return "The handshake's check is turned off."
	case cause != catalogue.RevisionDiffers && e.hasMovedKV():
		return "It does get KV, so it has other peers."
	default:
		return ""
	}
}

// explainMismatch names the settings behind a failed handshake, if that peer is in sight.
func (e *engine) explainMismatch(p *pool, cause model.Cause) []string {
	for _, comparison := range comparisons {
		if comparison.failsAs != cause {
			continue
		}
		failed := e.journal.where(model.HandshakeFailed, true)[0]
		for _, peer := range e.peers(p) {
			if d := comparison.compare(e, peer); len(d) > 0 && peer.mayBe(failed.peers) {
				return []string{d.evidence(peer)}
			}
		}
	}
	return nil
}

// mayBe is false only if the engine's id is known, and is none of those that the log names.
func (e *engine) mayBe(named []peerCount) bool {
	ids := e.journal.totals.Facts.EngineIDs
	if id := model.DetailsOf(e.State.Value).EngineID; id != "" {
		ids = []string{id}
	}
	return len(ids) == 0 || len(named) == 0 || slices.ContainsFunc(named, func(n peerCount) bool {
		return n.peer.EngineID == "" || slices.Contains(ids, n.peer.EngineID)
	})
}
