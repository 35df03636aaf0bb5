package model

import "testing"

func TestMuted(t *testing.T) {
	for mute, want := range map[Mute]bool{
		{Kind: TransferStopped}:                         true,
		{Cause: PrefillBypassed}:                        true,
		{Kind: TransferStopped, Cause: PrefillBypassed}: true,
		{Kind: TransferStopped, Cause: Undetermined}:    false,
		{Kind: TransferPartial, Cause: PrefillBypassed}: false,
	} {
		if got := (Policy{Mutes: []Mute{mute}}).Muted(TransferStopped, PrefillBypassed); got != want {
			t.Errorf("%+v mutes transfer_stopped/prefill_bypassed: %v", mute, got)
		}
	}
}
