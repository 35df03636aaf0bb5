package alerts

import (
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// Where the router sends each request to prefill and to decode at once, both sides wait for the same
// requests. This file compares them over all nodes, as internal/detect/legs does on one.

// sides pairs each side with the other, and with the cause of requests that wait on it alone.
var sides = []struct {
	own, other string
	lost       model.Cause
}{
	{"decode", "prefill", catalogue.PrefillLegLost},
	{"prefill", "decode", catalogue.DecodeLegLost},
}

func onSide(series, side string) string {
	return "(" + series + ` and on ($engine) $side{side="` + side + `"})`
}

func waitingOn(side string) string { return "sum by ($pool) " + onSide("kvscope_legs_waiting", side) }

// waitsForBusyPeer selects the engines whose requests the other side has, and works its way to.
func waitsForBusyPeer() string {
	const onBusy = "kvscope_legs_waiting and on ($engine) kvscope_legs_busy == 1"
	var parts []string
	for _, s := range sides {
		parts = append(parts, onSide("kvscope_legs_waiting", s.own)+
			" and on ($pool) sum by ($pool) "+onSide(onBusy, s.other)+" >= $lostLegShare * "+waitingOn(s.own))
	}
	return strings.Join(parts, "\nor ")
}

// lostLeg keeps its last answer while too few wait to tell.
func lostLeg() string {
	const faults = `$active{kind=~"transfer_failed|handshake_failed"}`
	var parts []string
	for _, s := range sides {
		seen := Labelled(waitingOn(s.other)+" < $lostLegShare * ("+waitingOn(s.own)+" >= $runRequests)", "cause", s.lost)
		parts = append(parts, "group by ($pool, cause) ("+seen+` or $lostLeg{cause="`+string(s.lost)+`"})
and on ($pool) `+onSide(faults, s.own)+`
# A peer with a fault of its own got its leg, and one that cannot be read may have.
unless on ($pool) (`+onSide(faults, s.other)+` or $side{side="`+s.other+`"} unless on ($engine) kvscope_legs_waiting)`)
	}
	return strings.Join(parts, "\nor ")
}
