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

// shareOfWaiting is how many must wait on the other side too, if it got its legs. It is absent while too few wait to tell.
func shareOfWaiting(side string) string {
	return "$lostLegShare * (" + waitingOn(side) + " >= $runRequests)"
}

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

// lostLeg keeps its last answer while too few wait to tell, or a peer that may have got them cannot be read.
func lostLeg() string {
	const (
		faults = `$active{kind=~"transfer_failed|handshake_failed"}`
		// unarrived are the hand-overs that prefill has finished, and decode has not heard of.
		unarrived = `sum by ($pool) ($counts{count="offered", window="10m"} or -$counts{count="received", window="10m"})`
		waited    = `max_over_time(kvscope_legs_waiting[$bridge]) and on ($engine) max_over_time(` + faults + `[$bridge])`
		failed    = `max_over_time($active{kind=~"transfer_failed|handshake_failed", cause!="transfer_hung"}[$bridge])`
	)
	var parts []string
	for _, s := range sides {
		half := shareOfWaiting(s.own)
		unread := `($side{side="` + s.other + `"} unless on ($engine) kvscope_legs_waiting)`
		seen := Labelled(waitingOn(s.other)+" < "+half, "cause", s.lost) + " unless on ($pool) " + unread
		opposite := waitingOn(s.own) + " < " + shareOfWaiting(s.other)
		part := "group by ($pool, cause) (" + seen + ` or $lostLeg{cause="` + string(s.lost) + `"} unless on ($pool) ` + opposite + `)
and on ($pool) ` + onSide(faults, s.own) + `
# A peer got its legs if it has lately failed, or stalled with as many.
unless on ($pool) (` + onSide(failed, s.other) + " or sum by ($pool) " + onSide(waited, s.other) + " >= " + half + ")"
		if s.lost == catalogue.PrefillLegLost {
			part += "\n# So did a prefill that has finished them.\nunless on ($pool) " + unarrived + " >= " + half
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "\nor ")
}
