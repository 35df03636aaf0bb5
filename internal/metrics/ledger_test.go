package metrics

import (
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

func TestADecodeThatCannotBeReadKeepsItsMutes(t *testing.T) {
	decode := model.Engine{Identity: model.Identity{Name: "d", Pool: "p"}, Policy: model.Policy{Mutes: []model.Mute{{Kind: model.TransferStopped}}}}
	decode.Metrics.Failure = model.Failf(model.ReasonTimeout, "no answer")
	got := scrape(t, &model.Status{Engines: []model.Assessment{{Engine: decode, Role: model.RoleDecode}}})
	if want := `kvscope_muted{cause="undetermined",engine="d",kind="transfer_stopped",pool="p"} 1`; !strings.Contains(got, want) {
		t.Errorf("%s is missing from:\n%s", want, got)
	}
}
