package classify

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
)

func TestPeriodicLinesAreJudgedTogether(t *testing.T) {
	line := func(figures string, args ...any) string {
		return "(APIServer pid=1) INFO 08-01 12:00:00 [metrics.py:103] KV Transfer metrics: " + fmt.Sprintf(figures, args...) + "\n"
	}
	posted := func(transfers, postMillis, descriptors int) string {
		return line("Num successful transfers=%d, Avg xfer time (ms)=170.0, Avg post time (ms)=%d.0, Avg number of descriptors=%d.0", transfers, postMillis, descriptors)
	}
	failing := func(good, bad int) string {
		return line("Num successful transfers=%d, Num failed transfers=%d", good, bad)
	}
	for name, test := range map[string]struct{ log, want string }{
		"posting takes most of the time": {posted(80, 130, 40000), "descriptors_inflated×1"},
		"in three small intervals":       {strings.Repeat(posted(8, 130, 40000), 3), "descriptors_inflated×1"},
		"now and then":                   {strings.Repeat(posted(8, 130, 40000)+posted(8, 1, 50), 9), ""},
		"many, but quickly posted":       {posted(80, 20, 40000), ""},
		"slowly posted, but few":         {posted(80, 130, 900), ""},
		"a share fails":                  {failing(50, 10), "transfer_failed×10"},
		"a peer restarts":                {failing(50, 4) + failing(50, 0) + failing(50, 4), ""},
		"one in a hundred":               {failing(1000, 10), ""},
	} {
		c := New(builtin.Rules(), true)
		c.Feed([]byte(test.log), epoch)
		live := c.End()
		if got, replayed := brief(live), brief(classify(string(live.Transcript))); got != test.want || replayed != test.want {
			t.Errorf("%s: got %q, and %q from its transcript, want %q", name, got, replayed, test.want)
		}
	}
}

func TestExpiriesInThePeriodicLineCountOnce(t *testing.T) {
	const line = "(APIServer pid=1) INFO 08-01 12:00:00 [metrics.py:103] KV Transfer metrics: Num successful transfers=9, Num KV expired reqs=2\n"
	named := expired("a") + expired("b")
	for _, text := range []string{line, named + line, line + named} {
		expect(t, pasted(text), "lease_expired×2")
	}
	expect(t, classify(line), "")
}
