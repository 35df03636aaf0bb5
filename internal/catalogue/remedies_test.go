package catalogue

import (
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
	if remedy := RemedyUnder(model.UsesLibfabric|model.UsesUCX, model.TransportDegraded, LowThroughput); remedy != "" {
		t.Errorf("with both backends, got %q", remedy)
	}
}
