package model

import "testing"

func TestMuted(t *testing.T) {
	for mute, want := range map[Mute]bool{
		{Kind: TransferStopped}:                            true,
		{Cause: "prefill_bypassed"}:                        true,
		{Kind: TransferStopped, Cause: "prefill_bypassed"}: true,
		{Kind: TransferStopped, Cause: Undetermined}:       false,
		{Kind: TransferPartial, Cause: "prefill_bypassed"}: false,
	} {
		if got := (Policy{Mutes: []Mute{mute}}).Muted(TransferStopped, "prefill_bypassed"); got != want {
			t.Errorf("%+v mutes transfer_stopped/prefill_bypassed: %v", mute, got)
		}
	}
}
