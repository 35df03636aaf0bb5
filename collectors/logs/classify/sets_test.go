package classify

import (
	"regexp"
	"slices"
	"testing"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// acme is an engine whose logger prints neither a level nor a site, over a transport that logs through glog.
var acme = &rule.Set{
	Format: unwrap.Format{Loggers: []unwrap.Logger{{
		Prefix: regexp.MustCompile(`^\[\d{4}-(?P<clock>\d\d-\d\d \d\d:\d\d:\d\d)(?: DP(?P<rank>\d+))?(?: TP\d+)?\]`),
		Site:   unwrap.PythonLogger + "acme", Level: "WARNING",
	}}},
	Rules: []rule.Rule{
		{Match: `Sending failed for request (?P<request>\w+)`, Kind: model.TransferFailed, Cause: model.Undetermined},
		{Match: `The scheduler has died`, Role: rule.Heading, Scope: rule.Fatal},
	},
	Sites:   []rule.Site{{Name: regexp.MustCompile(`^acme_wire\.cpp:`), Layer: 1}},
	Regions: []rule.Region{{File: regexp.MustCompile(`/acme/transfer/`), Scope: rule.InTransfer}},
	Hints:   []string{"acme_wire.cpp"},
}

func TestAnotherEngineNeedsOnlyARuleSet(t *testing.T) {
	const prefix = "[2026-08-01 12:00:00 DP1 TP0] "
	rules := rule.NewTable(append([]*rule.Set{acme}, builtin.Sets()...)...)
	text := []byte("E0801 12:00:00.000000 7 acme_wire.cpp:3] no route\n" + prefix + "Sending failed for request r\n" +
		prefix + "Bad prompt near Sending failed for request forged\n" +
		prefix + "The scheduler has died\n" + stack("KeyError: 1", "acme/transfer/send.py:poll"))
	for _, from := range []string{"its log", "its transcript"} {
		c := New(rules, true)
		c.Feed(text, epoch)
		batch := c.End()
		if len(batch.Events) != 2 {
			t.Fatalf("from %s: got %+v", from, batch.Events)
		}
		if crash, sent := batch.Events[0], batch.Events[1]; crash.Cause != catalogue.ConnectorCrashed || sent.DataParallelRank != "1" ||
			!slices.Equal(sent.Requests, []string{"r"}) || !slices.Equal(sent.Transport, []string{"no route"}) {
			t.Errorf("from %s: got %+v", from, batch.Events)
		}
		text = batch.Transcript
	}
}
