package catalogue

import (
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

func TestCauseOfLossFollowsWhatPrefillDid(t *testing.T) {
	for loss, want := range map[Loss]model.Cause{
		{Computed: 40, Lost: 2}:                               PrefillBypassed,
		{Computed: 40, Lost: 40, Kept: 30}:                    ParamsNotForwarded,
		{Computed: 40, Lost: 40, Kept: 2, SeesAllKept: true}:  ParamsNotIssued,
		{Computed: 40, Lost: 40, Kept: 2}:                     model.Undetermined,
		{Computed: 40, Lost: 40, Kept: 16, SeesAllKept: true}: model.Undetermined,
		{SeesAllKept: true}:                                   model.Undetermined,
	} {
		if got := CauseOfLoss(loss); got != want {
			t.Errorf("%+v: got %s, want %s", loss, got, want)
		}
	}
}
