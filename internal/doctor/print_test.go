package doctor

import (
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

func TestAMutedFindingIsNotToldWithOneThatIsNot(t *testing.T) {
	finding := model.Finding{Engine: "a", Kind: model.TransferStopped, Cause: model.Undetermined, Severity: model.Info}
	muted := finding
	muted.Engine, muted.Muted = "b", true
	var screen strings.Builder
	(&Checkup{Status: &model.Status{Findings: []model.Finding{finding, muted}}}).printFindings(&screen)
	for _, want := range []string{"INFO  transfer_stopped / undetermined  on a (", "MUTED  transfer_stopped / undetermined  on b\n"} {
		if !strings.Contains(screen.String(), want) {
			t.Errorf("%q is missing in:\n%s", want, &screen)
		}
	}
}
