package detect_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/engine/engines"
	"github.com/kvscope/kvscope/internal/model"
)

// logPair has an SGLang prefill and two decodes log the same batches for half a minute, and returns their findings of a kind.
func logPair(kind model.Kind, batches map[string]model.LogBatch) map[string]model.Finding {
	judge, found := detect.New(), map[string]model.Finding{}
	for second := range 30 {
		snapshot := model.Snapshot{Time: time.Unix(int64(1_800_000_000+second), 0)}
		for _, name := range []string{"prefill", "decode-a", "decode-b"} {
			role, _, _ := strings.Cut(name, "-")
			command := engines.Parse([]string{"python3", "-m", "sglang.launch_server", "--model-path", "m", "--disaggregation-mode", role}, nil, nil)
			var e model.Engine
			e.Name, e.Pool, e.Settings = name, "pool", command.Settings
			e.Log = model.Reading[[]model.LogBatch]{Time: snapshot.Time, Value: []model.LogBatch{batches[name]}}
			snapshot.Engines = append(snapshot.Engines, e)
		}
		status, _ := judge.Next(snapshot)
		for _, f := range status.Findings {
			if f.Kind == kind {
				found[f.Engine] = f
			}
		}
	}
	return found
}

func failing(cause model.Cause, peer, request string) []model.LogEvent {
	return []model.LogEvent{{Kind: model.TransferFailed, Cause: cause, Count: 1, Peer: model.LogPeer{Address: peer}, Requests: []string{request}}}
}

func TestABanNamesTheDecodeToRestart(t *testing.T) {
	found := logPair(model.TransferFailed, map[string]model.LogBatch{
		"prefill":  {Events: failing(catalogue.PeerBanned, "192.0.2.2:15002", "1")},
		"decode-a": {Facts: model.LogFacts{Addresses: []string{"192.0.2.2:15001"}}},
		"decode-b": {Facts: model.LogFacts{Addresses: []string{"192.0.2.2:15002"}}, Events: failing(catalogue.WriteFailed, "", "1")},
	})
	for _, name := range []string{"prefill", "decode-b"} {
		if f := found[name]; len(found) != 2 || f.Cause != catalogue.PeerBanned || !strings.HasPrefix(f.Remedy, "Restart decode-b:") {
			t.Errorf("%s: got %+v", name, found)
		}
	}
}

func TestALoggedTimeoutNamesNoLostLeg(t *testing.T) {
	for name, cause := range map[string]model.Cause{"prefill": catalogue.DecodeLegLost, "decode-a": catalogue.PrefillLegLost} {
		f := logPair(model.TransferFailed, map[string]model.LogBatch{name: {Events: failing(cause, "", "1")}})[name]
		if f.Cause != catalogue.TransferHung || f.Remedy != catalogue.RemedyUnder(model.RunsSGLang, f.Kind, f.Cause) {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}

func TestADeadListenerIsCriticalOnEitherSide(t *testing.T) {
	for _, name := range []string{"prefill", "decode-a"} {
		if f := logPair(model.HandshakeFailed, map[string]model.LogBatch{name: {Events: []model.LogEvent{listenerDied}}})[name]; f.Severity != model.Critical {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}

func TestTCPOnANodeWithoutRDMAIsOnlyARemark(t *testing.T) {
	noCard := model.LogEvent{Kind: model.TransportDegraded, Cause: catalogue.TCPFallback, Count: 1}
	found := logPair(model.TransportDegraded, map[string]model.LogBatch{
		"prefill":  {Events: []model.LogEvent{noCard}},
		"decode-a": {Events: []model.LogEvent{noCard}, Facts: model.LogFacts{ZeroCopy: true}},
	})
	if f := found["prefill"]; len(found) != 1 || f.Severity != model.Info || strings.Contains(f.Remedy, "UCX") {
		t.Errorf("got %+v", found)
	}
}
