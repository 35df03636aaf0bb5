package model

import (
	"slices"
	"testing"
)

func TestQuotesAreTakenOut(t *testing.T) {
	var f Finding
	f.SetEvidence([]string{"It holds 1.", "Behind " + Quote("1") + " wait " + Quote("a"+quoteMark+"b") + "."})
	if want := []string{"It holds 1.", "Behind 1 wait ab."}; !slices.Equal(f.Evidence, want) {
		t.Errorf("got %q, want %q", f.Evidence, want)
	}
	if want := []string{"It holds 1.", "Behind [withheld] wait [withheld]."}; !slices.Equal(f.Unquoted, want) {
		t.Errorf("got %q, want %q", f.Unquoted, want)
	}
	f.SetEvidence([]string{"It holds 1."})
	if f.Unquoted != nil {
		t.Errorf("nothing is quoted, but got %q", f.Unquoted)
	}
}
