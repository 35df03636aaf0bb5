package model

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestSortFindings(t *testing.T) {
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	want := []Finding{
		{Severity: Critical, Kind: TransferFailed, RaisedAt: late},
		{Severity: Critical, Kind: TransferStopped, RaisedAt: early, Engine: "z"},
		{Severity: Critical, Kind: TransferStopped, RaisedAt: late, Engine: "a"},
		{Severity: Critical, Kind: TransferStopped, RaisedAt: late, Engine: "b"},
		{Severity: Warning, Kind: TransferFailed},
		{Severity: Info, Kind: TransferFailed},
		{Severity: Critical, Kind: TransferFailed, ClearedAt: &late},
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	SortFindings(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("order (-want +got):\n%s", diff)
	}
}
