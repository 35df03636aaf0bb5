package catalogue

import (
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

func TestCatalogueIsComplete(t *testing.T) {
	var names []string
	for i, entry := range Entries {
		if len(Entries) != len(model.Kinds) || entry.Kind != model.Kinds[i] {
			t.Fatalf("%s is not where model.Kinds has it", entry.Kind)
		}
		if entry.Meaning == "" || entry.TicketAlert == "" {
			t.Errorf("%s lacks a meaning or an alert", entry.Kind)
		}
		if entry.Harm == "" || entry.Confirm == "" {
			t.Errorf("%s lacks its runbook's harm or confirmation", entry.Kind)
		}
		if _, remedy := Describe(entry.Kind, model.Undetermined); remedy == "" {
			t.Errorf("%s has no remedy for when its cause is undetermined", entry.Kind)
		}
		for _, cause := range entry.Causes {
			summary, remedy := Describe(entry.Kind, cause.Cause)
			if !strings.HasPrefix(summary, entry.Meaning) || !strings.HasSuffix(summary, cause.Meaning+".") || remedy == "" || remedy != cause.Remedy {
				t.Errorf("%s/%s is described as %q, %q", entry.Kind, cause.Cause, summary, remedy)
			}
			// A mute names a kind or a cause by the same syntax.
			if slices.Contains(model.Kinds, model.Kind(cause.Cause)) {
				t.Errorf("%s is both a kind and a cause", cause.Cause)
			}
		}
		for _, name := range []string{string(entry.Kind), entry.PageAlert, entry.TicketAlert} {
			if name != "" && slices.Contains(names, name) {
				t.Errorf("%s is used twice", name)
			}
			names = append(names, name)
		}
	}
}

func TestLogEventOfAnUnknownCauseHasARemedy(t *testing.T) {
	event := model.LogEvent{Kind: model.TransferFailed, Cause: "efa_read_failed", Summary: "An EFA read failed."}
	_, general := Describe(model.TransferFailed, model.Undetermined)
	if summary, remedy := DescribeEvent(&event); summary != event.Summary || remedy != general {
		t.Errorf("got %q, %q", summary, remedy)
	}
}
