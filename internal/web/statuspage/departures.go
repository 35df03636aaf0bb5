package statuspage

import (
	"maps"
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	// awaited is how long the page waits for a replacement. That outlasts the loading of any model; after it, the engine was scaled away.
	awaited = time.Hour
	// mostAwaited bounds the memory, where pods are replaced without end.
	mostAwaited = 100
)

// departures follows the engines that left while broken, until one in their place is seen to work.
type departures struct {
	// roles are those of the engines with findings, which are not known once they have gone.
	roles   map[string]model.Role
	awaited []departure
}

type departure struct {
	model.Finding
	role model.Role
}

func (h *history) noteDepartures(status *model.Status, events []detect.Event) {
	d := &h.departures
	for _, event := range events {
		// A setting that was only a risk has gone with its engine.
		f := event.Finding
		if f.EngineLeft && (f.Severity == model.Critical || f.Severity == model.Warning && f.Kind != model.Misconfigured) {
			d.awaited = append(d.awaited, departure{f, d.roles[f.Engine]})
		}
	}
	d.awaited = slices.DeleteFunc(d.awaited[max(0, len(d.awaited)-mostAwaited):], func(gone departure) bool {
		return status.Time.Sub(*gone.ClearedAt) > awaited || slices.ContainsFunc(status.Engines, func(a model.Assessment) bool { return h.replaces(a, gone, status) })
	})

	broken := map[string]bool{}
	for _, f := range status.Findings {
		broken[f.Engine] = true
	}
	maps.DeleteFunc(d.roles, func(name string, _ model.Role) bool { return !broken[name] })
	for _, a := range status.Engines {
		if broken[a.Engine.Name] {
			d.roles[a.Engine.Name] = a.Role
		}
	}
}

// replaces reports whether an engine works, and is the one that left or a newer one of its pool and role.
func (h *history) replaces(a model.Assessment, gone departure, status *model.Status) bool {
	sameRole := a.Role == gone.role || gone.role == model.RoleUnknown
	newer := a.Engine.Pool == gone.Pool && sameRole && h.trackOf(a.Engine.Name).activity.since.After(gone.RaisedAt)
	if a.Engine.Name != gone.Engine && !newer {
		return false
	}
	own := slices.DeleteFunc(slices.Clone(status.Findings), func(f model.Finding) bool { return f.Engine != a.Engine.Name })
	return stateOfEngine(a, own, h.recency(a), suspicion{}).Tone == good
}
