package builtin

import (
	"slices"
	"testing"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
)

func TestEveryRuleHasAKeyword(t *testing.T) {
	if worth, _ := Rules().Screen([]byte("an ordinary line"), &rule.Memory{}); worth {
		t.Error("a rule lacks seven fixed characters in a row, so every line is parsed")
	}
}

func TestEveryRulesCauseIsInTheCatalogue(t *testing.T) {
	for _, set := range Sets() {
		for _, r := range set.Rules {
			if r.Kind == "" {
				continue
			}
			if _, remedy := catalogue.Describe(r.Kind, r.Cause); remedy == "" {
				t.Errorf("%s/%s is not in the catalogue", r.Kind, r.Cause)
			}
		}
	}
}

func TestHarmlessLinesAreKnown(t *testing.T) {
	for _, message := range []string{
		"NIXL is not available", "NIXL agent config is not available", "Connection listener got unexpected message b'x'",
		"Using kv_role='kv_both' with NixlConnector is deprecated", "NIXL was already imported, we can't reset UCX_RCACHE_MAX_UNRELEASED.",
		"_do_start_push_kv for r took 9.0ms (slow NIXL submission)", "No local blocks to push for request r",
		"Evicted stale remote engine p (inactive for 9.0s).", "Remote engine at h:1 changed from a to b.", "Hybrid Memory Allocator is enabled with NIXL",
	} {
		if found := slices.Collect(Rules().Matches(&unwrap.Line{Message: message})); len(found) == 0 || found[0].Role != rule.Harmless {
			t.Errorf("%q is not known as harmless", message)
		}
	}
}
