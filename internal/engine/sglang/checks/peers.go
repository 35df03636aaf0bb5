package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// compareWithPeers finds whether a decode fits none of the prefills in sight. It is reported on decode, which is the one
// that dies of it. compared is false while some of them are loading: SGLang may overrule an argument, so like is compared with like.
func (s site) compareWithPeers() (mismatch model.Verdict, compared bool) {
	var prefills []site
	for _, peer := range s.Peers() {
		if _, isSGLang := detector.Find[*Detector](peer); isSGLang && peer.Account.Role == model.RolePrefill {
			prefills = append(prefills, siteOf(peer))
		}
	}
	if s.Account.Role != model.RoleDecode || len(prefills) == 0 {
		return model.Verdict{}, true
	}
	if slices.ContainsFunc(prefills, func(peer site) bool { return peer.State.Up() != s.State.Up() || peer.Metrics.Up() != s.Metrics.Up() }) {
		return model.Verdict{}, false
	}
	if slices.ContainsFunc(prefills, func(peer site) bool { return len(s.differences(peer)) == 0 }) {
		return model.Verdict{}, true
	}

	mismatch = mistake(catalogue.TopologyDiffers, model.Warning, "It differs from %s in %s.", prefills[0].Name, strings.Join(s.differences(prefills[0]), ", "))
	mismatch.Summary = "Its page size, KV cache dtype or transfer backend fits no prefill in sight, and its first request from one will end or stall it"
	mismatch.Remedy = "Give prefill and decode the same --page-size, --kv-cache-dtype and --disaggregation-transfer-backend. An attention backend may set the page size too. " +
		"If these engines are not meant to pair, give them different pools."
	if s.Report.Intake.Ever {
		mismatch.Severity = model.Info
		detector.Say(&mismatch, "It does get KV, so it has other peers.")
	}
	return mismatch, true
}

// differences are the transport, and what decode checks as it first meets a prefill:
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/common/conn.py#L534
func (s site) differences(peer site) (found []string) {
	compare := func(flag string, here, there any, known bool) {
		if known && here != there {
			found = append(found, fmt.Sprintf("%s (%v here, %v there)", flag, here, there))
		}
	}
	here, there := s.Engine.Compat(), peer.Engine.Compat()
	compare("--page-size", here.BlockSize, there.BlockSize, here.BlockSize > 0 && there.BlockSize > 0)
	compare("--kv-cache-dtype", here.CacheDType, there.CacheDType, s.knowsDType() && peer.knowsDType())
	compare("--disaggregation-transfer-backend", s.backend.Transport, peer.backend.Transport, s.backend.Transport != "" && peer.backend.Transport != "")
	return found
}

// knowsDType is false for an auto that only the arguments show, since a model's own config may settle it.
func (s site) knowsDType() bool {
	return model.DetailsOf(s.State.Value).CacheDType != "" || s.Compat.CacheDType != "" && s.Compat.CacheDType != model.Auto
}
