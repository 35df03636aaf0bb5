package doctor

import (
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

func TestTheSourceOfMetricsIsNotCalledByAnEnginesName(t *testing.T) {
	var read, unread model.Engine
	read.Name, read.Metrics.Time = "read", time.Unix(1, 0)
	unread.Name, unread.Metrics.Failure = "unread", model.Failf(model.ReasonUnreachable, "refused")
	checkup := &Checkup{Status: &model.Status{Engines: []model.Assessment{{Engine: read}, {Engine: unread}}}}
	var screen strings.Builder
	checkup.printEngines(&screen)
	checkup.printGaps(&screen)
	if text := screen.String(); !strings.Contains(text, " metrics\n") || !strings.Contains(text, "cannot read metrics") || strings.Contains(text, model.SourceVLLM) {
		t.Errorf("got:\n%s", text)
	}
}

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
