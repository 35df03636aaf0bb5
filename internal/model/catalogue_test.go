package model

import (
	"slices"
	"strings"
	"testing"
)

func TestCatalogueIsComplete(t *testing.T) {
	var names []string
	for _, entry := range Catalogue {
		if entry.Meaning == "" || entry.TicketAlert == "" {
			t.Errorf("%s lacks a meaning or an alert", entry.Kind)
		}
		if entry.Harm == "" || entry.Confirm == "" {
			t.Errorf("%s lacks its runbook's harm or confirmation", entry.Kind)
		}
		if _, remedy := Describe(entry.Kind, Undetermined); remedy == "" {
			t.Errorf("%s has no remedy for when its cause is undetermined", entry.Kind)
		}
		for _, cause := range entry.Causes {
			summary, remedy := Describe(entry.Kind, cause.Cause)
			if !strings.HasPrefix(summary, entry.Meaning) || !strings.HasSuffix(summary, cause.Meaning+".") || remedy == "" || remedy != cause.Remedy {
				t.Errorf("%s/%s is described as %q, %q", entry.Kind, cause.Cause, summary, remedy)
			}
			// A mute names a kind or a cause by the same syntax.
			if kindIndex(Kind(cause.Cause)) >= 0 {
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
