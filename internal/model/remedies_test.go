package model

import (
	"slices"
	"strings"
	"testing"
)

func TestNoUCXAdviceOnLibfabric(t *testing.T) {
	// These come only of UCX's own lines or settings.
	ofUCX := []Cause{
		UCXNoCUDA, UCXDeviceUnavailable, UCXNoControlChannel, UCXExcludesRDMA, UCXExcludesCUDAIPC, MixedCards, MultiNodeNVLinkOff,
		NCCLSettingsIgnored, EmulatedDataPath,
	}
	for _, kind := range Catalogue {
		for _, cause := range kind.Causes {
			event := LogEvent{Kind: kind.Kind, Cause: cause.Cause, Circumstances: UsesLibfabric}
			if _, remedy := event.Describe(); strings.Contains(remedy, "UCX") && !slices.Contains(ofUCX, cause.Cause) {
				t.Errorf("%s/%s: %s", kind.Kind, cause.Cause, remedy)
			}
		}
	}
	if remedy := RemedyUnder(UsesLibfabric|UsesUCX, TransportDegraded, LowThroughput); remedy != "" {
		t.Errorf("with both backends, got %q", remedy)
	}
}
