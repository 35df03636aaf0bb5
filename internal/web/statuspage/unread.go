package statuspage

import (
	"cmp"
	"slices"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// unreadEngines are those whose metrics cannot be read, for one reason.
type unreadEngines struct {
	ID, Who, Check string
	State          state
	Engines        []unreadEngine
}

type unreadEngine struct{ Name, Row, Address, Why, Since string }

// checks say what to do, by the reason.
var checks = map[model.Reason]string{
	model.ReasonUnreachable: "See whether the engine still runs: if it has crashed, `kvscope explain` on its log says why. " +
		"If it runs, check its address and port, and any firewall or network policy between it and kvscope.",
	model.ReasonTimeout: "The engine may hang, or be overloaded. Ask for its `/metrics` yourself, and send it a request. " +
		"If it is only slow, raise kvscope's timeout for a scrape (see `kvscope --help`). If nothing answers, look for a firewall that drops the packets, and then restart it.",
	model.ReasonHidden:     "Annotate its pod with its HTTP port, or give `port` in kvscope's config file. Check that no network policy keeps kvscope out.",
	model.ReasonDenied:     "Give kvscope the engine's token with `--engine URL,token-file=FILE`, or the right that the error names.",
	model.ReasonTLS:        "Check the scheme, and give the engine's CA with `--engine URL,ca-file=FILE`.",
	model.ReasonHTTPStatus: "Check that the address is the engine's own, not that of a router or a proxy, and read the engine's log.",
}

const checkReply = "Ask for its `/metrics` yourself. Check that the address is the engine's own HTTP port, and that its metrics are turned on."

// stateOfUnread returns the zero state unless something is wrong with reading the engine.
func stateOfUnread(a model.Assessment) state {
	switch failure := a.Engine.Metrics.Failure; {
	case failure == nil || slices.Contains(model.ExpectedReasons, failure.Reason):
		return state{}
	case slices.Contains([]model.Reason{model.ReasonUnreachable, model.ReasonTimeout, model.ReasonHidden}, failure.Reason):
		return unreachable
	default:
		return unreadable
	}
}

func unreadOf(status *model.Status) (groups []unreadEngines) {
	unread := slices.DeleteFunc(slices.Clone(status.Engines), func(a model.Assessment) bool { return stateOfUnread(a) == state{} })
	for _, same := range wording.GroupBy(unread, func(a model.Assessment) model.Reason { return a.Engine.Metrics.Failure.Reason }) {
		reason := same[0].Engine.Metrics.Failure.Reason
		group := unreadEngines{
			ID: idOf("unread", reason), State: stateOfUnread(same[0]), Check: cmp.Or(checks[reason], checkReply),
			Who: wording.Some(wording.Distinct(same, func(a model.Assessment) string { return a.Engine.Name })),
		}
		for _, a := range same {
			e, since := a.Engine, "It has not answered since kvscope found it."
			if !e.Metrics.Time.IsZero() {
				since = "It last answered at " + wording.Clock(e.Metrics.Time) + "."
			}
			group.Engines = append(group.Engines, unreadEngine{e.Name, rowID(e.Name), e.Address, e.Metrics.Failure.Detail, since})
		}
		groups = append(groups, group)
	}
	return groups
}
