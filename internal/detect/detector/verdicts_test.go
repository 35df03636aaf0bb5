package detector

import (
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

type says struct{ verdict model.Verdict }

func (*says) Observe(*Engine) {}

func (s *says) Judge(_ *Engine, verdicts *Verdicts) { verdicts.Add(model.TransferFailed, s.verdict) }

func TestAFaultEndsOnlyWhenItsWitnessSeesHealth(t *testing.T) {
	var verdicts Verdicts
	witness, other := &says{}, &says{Healthy()}
	for i, round := range []struct {
		witness model.Verdict
		want    model.Judgement
	}{
		{Blind("no sight"), model.Healthy},
		{Fault(model.Undetermined, model.Warning), model.Faulty},
		{Blind("no sight"), model.Blind},
		{Blind("no sight"), model.Blind},
		{Healthy(), model.Healthy},
	} {
		witness.verdict = round.witness
		verdicts.Ask(witness, nil)
		verdicts.Ask(other, nil)
		if got := verdicts.Joined(model.TransferFailed).Judgement; got != round.want {
			t.Errorf("round %d: got %v, want %v", i, got, round.want)
		}
		verdicts.Close()
	}
}

func TestAKindThatNobodyJudgesIsBlind(t *testing.T) {
	for _, verdict := range new(Verdicts).Close() {
		if verdict.Judgement != model.Blind || verdict.Missing == "" {
			t.Errorf("got %+v", verdict)
		}
	}
}
