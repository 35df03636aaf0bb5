package catalogue

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

func TestNoUCXAdviceOnLibfabric(t *testing.T) {
	// These come only of UCX's own lines or settings.
	ofUCX := []model.Cause{
		UCXNoCUDA, UCXDeviceUnavailable, UCXNoControlChannel, UCXExcludesRDMA, UCXExcludesCUDAIPC, MixedCards, MultiNodeNVLinkOff,
		NCCLSettingsIgnored, EmulatedDataPath,
	}
	for _, kind := range Entries {
		for _, cause := range kind.Causes {
			event := model.LogEvent{Kind: kind.Kind, Cause: cause.Cause, Circumstances: model.UsesLibfabric}
			if _, remedy := DescribeEvent(&event); strings.Contains(remedy, "UCX") && !slices.Contains(ofUCX, cause.Cause) {
				t.Errorf("%s/%s: %s", kind.Kind, cause.Cause, remedy)
			}
		}
	}
	if remedy := RemedyUnder(model.UsesLibfabric|model.UsesUCX, model.TransportDegraded, LowThroughput); !strings.Contains(remedy, "UCX") {
		t.Errorf("with both backends, got %q", remedy)
	}
}

var (
	// ofNIXLConnector come only of the lines, settings or memory of vLLM's NixlConnector.
	ofNIXLConnector = []model.Cause{
		SideChannelAddressNotLocal, SideChannelOnLoopback, ConnectorMissing, ConnectorReplaced, NIXLMissing, HashedSettingsDiffer, NoFastPathOnNode,
		MultiNodeNVLinkOff, TelemetryOff, TelemetryMissing, TelemetryPortShared, EFAWithUCX, ExpandableSegments, RecomputePolicy, HashCheckOff,
		CompatHashMismatch, EngineIDMismatch, WireFormatMismatch, DescriptorsInflated,
		ReadAfterExpiry, UnknownRequestNotified, RenewedWithoutEnd, RanksDisagree, ExpiryBlocked, SiblingsStranded,
	}
	// ofNIXL come only of NIXL or UCX, under any engine.
	ofNIXL = []model.Cause{UCXNoCUDA, UCXDeviceUnavailable, UCXNoControlChannel, UCXExcludesRDMA, UCXExcludesCUDAIPC, MixedCards, NCCLSettingsIgnored, EmulatedDataPath}

	wordsOfVLLM = regexp.MustCompile(`(?i)vllm|kv[-_]transfer[-_](?:params|config)|kv_connector|side.channel|lease|EngineCore|--block-size|remote_port|cumem|push connector|NIXL transfer`)
	wordsOfNIXL = regexp.MustCompile(`(?i)nixl|ucx|side.channel|kv_lease_duration`)
)

// expectNone goes through all causes but some, so that a new cause must fit or be listed.
func expectNone(t *testing.T, words *regexp.Regexp, c model.Circumstances, never func(model.Kind, model.Cause) bool) {
	t.Helper()
	for _, kind := range Entries {
		for _, cause := range kind.Causes {
			summary, remedy := DescribeVerdict(&model.Verdict{Kind: kind.Kind, Cause: cause.Cause, Circumstances: c})
			if word := words.FindString(summary + remedy); word != "" && !never(kind.Kind, cause.Cause) {
				t.Errorf("%s/%s says %q: %s %s", kind.Kind, cause.Cause, word, summary, remedy)
			}
		}
	}
}

func TestSGLangIsNotToldOfVLLM(t *testing.T) {
	// Its decode never computes a prompt, and its prefill holds no blocks for a decode that has not asked. Its senders wait for no request.
	never := func(kind model.Kind, cause model.Cause) bool {
		return slices.Contains(ofNIXLConnector, cause) || cause == SendersBlocked || cause != PrefillRequestFailed && (kind == model.TransferStopped || kind == model.TransferPartial || kind == model.BlocksStranded)
	}
	const sglang = model.RunsSGLang | model.UsesMooncake
	for _, more := range []model.Circumstances{0, model.HasTransportError, model.UsesNIXL | model.UsesUCX | model.LacksFabricMemory, model.UsesNIXL | model.UsesLibfabric} {
		expectNone(t, wordsOfVLLM, sglang|more, func(kind model.Kind, cause model.Cause) bool {
			return never(kind, cause) || cause == LowThroughput // that comes of vLLM's periodic line
		})
	}
	expectNone(t, wordsOfNIXL, sglang, func(kind model.Kind, cause model.Cause) bool {
		return never(kind, cause) || slices.Contains(ofNIXL, cause) || cause == FakeBackend // that offers it as a backend
	})
}

func TestMooncakeIsNotToldOfNIXL(t *testing.T) {
	expectNone(t, wordsOfNIXL, model.UsesMooncake, func(_ model.Kind, cause model.Cause) bool {
		return slices.Contains(slices.Concat(ofNIXLConnector, ofNIXL, []model.Cause{SideChannelPortInUse, FakeBackend}), cause)
	})
}

func TestSharedRemedySaysWhoseEachIs(t *testing.T) {
	for _, fitted := range slices.Concat(sglangRemedies, mooncakeRemedies) {
		shared := SharedRemedy(fitted.Kind, fitted.Cause)
		_, usual := Describe(fitted.Kind, fitted.Cause)
		if usual == "" || !strings.Contains(shared, ": "+usual) || !strings.Contains(shared, ": "+fitted.Remedy) {
			t.Errorf("%s/%s: %s", fitted.Kind, fitted.Cause, shared)
		}
	}
}
