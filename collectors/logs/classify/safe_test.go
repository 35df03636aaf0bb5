package classify

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/internal/model"
)

func TestWhatIsShownOfALine(t *testing.T) {
	for message, want := range map[string]string{
		"AssertionError: Local block size 16 is not divisible by remote block size 32 or vice versa.":                                   "AssertionError: Local block size 16 is not divisible by remote block size 32 …",
		"RuntimeError: in hunter2 Heterogeneous TP expects same hunter2":                                                                "RuntimeError: … Heterogeneous TP expects same …",
		"Got invalid KVTransferParams: {'remote_host': 'hunter2', 'hunter2': 1}. This request":                                          "Got invalid KVTransferParams: {'remote_host': …}",
		"ibv_reg_mr(hunter2) failed: hunter2":                                                                                           "ibv_reg_mr(…) failed: …",
		"Handshake with hunter2='x' failed":                                                                                             "Handshake with … failed",
		"NIXL transfer failure: transfer_failed. hunter2 | Context: {'request_id': 'r', 'note': 'hunter2', 'remote_host': 'a hunter2'}": "NIXL transfer failure: transfer_failed | Context: {'request_id': 'r'}",
	} {
		if got := classify(logged(1, "ERROR", message)).Events[0].KeyLine; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOperatorsPatternKeepsItsOwnWordsAndReplays(t *testing.T) {
	for regex, want := range map[string]string{
		`store refused .* at (?P<address>\S+)`:    "store refused … at cache:6379 …",
		`store refused \w+ \w{7} after \d+ tries`: "store refused aaa aaaaaa0 after 3 tries …",
		`6379 for \w+$`:                      "6379 for aaaaaa0",
		`(?i)STORE (?:refused (\S+ )+)after`: "store refused … after …",
	} {
		patterns := []model.LogPattern{{Regex: regex, Kind: model.TransferFailed, Cause: "store"}}
		text := []byte(logged(1, "INFO", "hunter2: store refused key hunter2 after 3 tries at cache:6379 for hunter2"))
		for _, from := range []string{"its log", "its transcript"} {
			c := New(builtin.Rules(), true)
			must(t, c.SetPatterns(patterns))
			c.Feed(text, epoch)
			batch := c.End()
			text = batch.Transcript
			if len(batch.Events) != 1 || batch.Events[0].KeyLine != want {
				t.Errorf("%s, from %s: got %+v, want %q", regex, from, batch.Events, want)
			}
		}
	}
}

// plantable finds where a line may hold any text: the end of an exception's or a message's words.
var plantable = regexp.MustCompile(`(?m)(?:Error: .*|step\(\)|Traceback \(most recent call last\):|\] (?:EngineCore|WorkerProc|Got|NIXL) .*[^}\r\n])\r?$`)

func TestPlantedTextIsNeverPassedOn(t *testing.T) {
	const marker = "hunter2"
	random, planted := rand.New(rand.NewPCG(*seed, 0)), 0
	forms := []string{"%s", "password=b'%s'", "API key: %s", "api_keys=['%s']", "--password %s", "Authorization: Basic %s", "https://%s/x", "{'prompt': '%s'}"}
	for range 5 {
		for _, log := range faultyLogs() {
			text := plantable.ReplaceAllStringFunc(log, func(found string) string {
				planted++
				return strings.TrimSuffix(found, "\r") + " " + fmt.Sprintf(forms[random.IntN(len(forms))], marker)
			})
			c := New(builtin.Rules(), true)
			c.Feed([]byte(text), epoch)
			batch := c.End()
			if all := fmt.Sprintf("%+v %+v %s", batch.Events, batch.Facts, batch.Transcript); strings.Contains(all, marker) || strings.Contains(all, "/home/ada") {
				t.Fatalf("%s\nfrom:\n%s", all, text)
			}
		}
	}
	if planted < 500 {
		t.Errorf("planted only %d", planted)
	}
}
