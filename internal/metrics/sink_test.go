package metrics

import "testing"

func TestARepeatedSeriesOrABadLabelCostsNoOther(t *testing.T) {
	out := sink{}
	for _, engine := range []string{"b", "a\xff", "b"} {
		out.value(KVReceiving, 1, engine, "pool")
	}
	families, err := out.Gather()
	if err == nil {
		t.Error("the repeated series is no error")
	}
	if got := families[0].GetMetric(); len(got) != 2 || got[0].GetLabel()[0].GetValue() != "a\uFFFD" {
		t.Errorf("got %v", got)
	}
}
