package meter

import (
	"fmt"
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// minRoleRequests is the fewest requests from which behaviour shows a role.
const minRoleRequests = 3

// part needs the role to be settled.
func (e view) part() model.Part {
	_, listener := SideChannel(e.Engine)
	part := model.Part{
		Connected: e.connected(), Unconnected: e.lacksConnector(),
		Offers: e.role == model.RolePrefill && e.otherHandOver() == "", Listens: e.Sockets.Up() && listener.IsValid(),
	}
	part.Receives, part.Unclear = e.owedKV()
	countsWrites := e.Settings.Has(model.ConnectorPush, model.ConnectorWritten) && e.totals.has(model.TransferBytes) || e.totals.transfers > 0
	part.OnlyOffers = part.Offers && !countsWrites
	part.OnlyCaches = e.Settings.Has(model.ConnectorCache) && !e.Settings.HandsOver() && !part.Connected
	// A bidirectional decode holds blocks for a next turn that often never comes, so its expiries are routine.
	bidirectional := e.Settings != nil && e.Settings.Bidirectional
	written, isWritten := e.written()
	part.Holds = part.Connected && (written.Holds || !isWritten) && (e.role == model.RolePrefill || e.role != model.RoleDecode && !bidirectional)
	return part
}

// written returns the engine's connector, unless that is NIXL's, which is taken where nothing shows another.
func (e view) written() (model.Connector, bool) {
	connector, _ := e.Settings.Connector(model.ConnectorPull, model.ConnectorPush, model.ConnectorWritten)
	return connector, connector.Kind == model.ConnectorWritten
}

// declaredRole is what the operator, or else the engine's arguments, say.
func (e view) declaredRole() model.Role {
	if e.Role == "" && e.Settings != nil {
		return e.Settings.Role
	}
	return e.Role
}

// connected reports whether the engine has a connector whose hand-overs can be judged.
func (e view) connected() bool {
	// LMCache and expert parallelism call NIXL too, so its probes speak only where the arguments do not.
	traced := e.everTraced && (e.Settings == nil || !e.Settings.ConnectorsKnown)
	return e.Role != model.RoleAggregated && (e.Metrics.Value.NIXL || traced || e.ProvesConnector())
}

// inferRole goes by behaviour where no role is declared, as under kv_both. No series names the role.
func (e view) inferRole() model.Role {
	if declared := e.declaredRole(); declared != "" {
		return declared
	}
	life := e.totals
	fetchesMostKV := life.fetchesKV() && life.ExternalTokens > life.ComputedTokens &&
		!e.Settings.Has(model.ConnectorPush, model.ConnectorWritten) && (e.Settings == nil || !e.Settings.Bidirectional)
	switch {
	case fetchesMostKV:
		return model.RoleDecode
	case e.servesOnlyFirstTokens() && (e.connected() || e.Metrics.Value.Lazy || e.ignored.byRouter()):
		return model.RolePrefill
	case e.connected() && e.everArrived, e.ignored.byRouter():
		return model.RoleDecode
	case e.connected() && e.role == model.RolePrefill && life.Prompts[model.SmallPrompt] < minRoleRequests:
		return e.role // just restarted, or idle
	case e.connected(), e.unclearConnector() != "", e.Metrics.Time.IsZero() && (e.Settings == nil || !e.Settings.ConnectorsKnown):
		return model.RoleUnknown
	default:
		return model.RoleAggregated
	}
}

// ignoredParams follows the requests that come with kv_transfer_params to an engine without a connector, which logs each.
// Only they tell one side of a pair that has lost its --kv-transfer-config from an engine that serves alone.
type ignoredParams struct {
	// count runs until recentRequests have come without any, which since counts.
	count, since float64
}

func (p *ignoredParams) observe(logged float64, step *model.Work) {
	p.since += step.Started
	if logged > 0 {
		p.since = 0
	}
	if step.Restarted || p.since > recentRequests {
		p.count = 0
	}
	p.count += logged
}

// byRouter is false for a few, which any client may send.
func (p *ignoredParams) byRouter() bool { return p.count >= model.RunRequests }

// fetchesKV reports whether the engine makes transfers, and has external tokens that no offload tier explains.
func (t *totals) fetchesKV() bool {
	return t.transfers > 0 && t.ExternalTokens > 0 && t.OffloadBytes == 0
}

// isSentKV reports whether the engine has external tokens that nothing but a prefill is known to bring. Where that writes the KV, decode counts no transfers.
func (e view) isSentKV() bool {
	otherSource := e.Metrics.Value.Cache || e.Settings.Has(model.ConnectorCache, model.ConnectorUnknown) || e.Settings != nil && e.Settings.Bidirectional
	return e.totals.ExternalTokens > 0 && !otherSource
}

// servesOnlyFirstTokens recognises prefill, whose requests ask for one token.
// Health checks may ask for one or for more, so the test is which of the two
// counts matches that of the real prompts.
func (e view) servesOnlyFirstTokens() bool {
	life, recent := &e.totals, &e.recent
	prompts, oneToken := life.Prompts[model.SmallPrompt], life.OneToken()
	if tooOftenForChecks := recent.Prompts.Between(model.TinyPrompt, model.SmallPrompt) > minRoleRequests+model.MostHealthChecks*recent.Seconds; tooOftenForChecks {
		prompts = life.Prompts[model.TinyPrompt]
	}
	// The counts are rough: a few requests may be a client's own, and a few prompts too small to tell.
	const nearlyAll, few = 0.8, 0.2
	// On a decode, health checks may happen to be as many as the real prompts.
	matchesBetter := !life.fetchesKV() && !e.isSentKV() && math.Abs(oneToken-prompts) < math.Abs(life.MultiToken-prompts)
	return prompts >= minRoleRequests && oneToken >= nearlyAll*prompts && (life.MultiToken < few*prompts || matchesBetter)
}

// owedKV reports whether the engine should receive KV, or why that is unclear.
func (e view) owedKV() (owed bool, unclear string) {
	declared := e.declaredRole()
	switch {
	case e.role == model.RolePrefill, declared == model.RoleAggregated:
		return false, e.otherHandOver()
	case e.connected() && (declared != "" && !e.Settings.Has(model.ConnectorUnknown) || e.ProvesConnector() || e.everArrived):
		return true, ""
	case e.otherHandOver() != "":
		return false, e.otherHandOver()
	case e.connected():
		return false, "its NIXL series are all zero, as vLLM's Rust front end serves them for any engine; declare the engine's role"
	case e.Settings.Has(model.ConnectorCache), e.Metrics.Value.Cache:
		return false, ""
	case e.role == model.RoleDecode:
		return true, "" // started without the connector that it needs
	default:
		return false, e.unclearConnector()
	}
}

// otherHandOver says why the engine's KV may take a way that kvscope does not judge.
func (e view) otherHandOver() string {
	unknown, hasUnknown := e.Settings.Connector(model.ConnectorUnknown)
	switch takesSide := e.role == model.RolePrefill || e.role == model.RoleDecode; {
	case e.Role == model.RoleAggregated, e.ProvesConnector():
		return ""
	case hasUnknown:
		return fmt.Sprintf("kvscope does not judge transfers through the connector %s", unknown.Name)
	case !takesSide, e.connected():
		return ""
	case e.Settings.Has(model.ConnectorCache), e.Metrics.Value.Cache:
		return "it has only a cache connector, and kvscope does not judge a hand-over through a cache"
	case e.role == model.RolePrefill && e.Pod != nil && e.Pod.RoleIsLabel && !e.lacksConnector():
		return "neither its arguments nor its metrics show its connector"
	default:
		return ""
	}
}

// lacksConnector needs all the arguments. Where the launcher may add a connector by itself, it needs a scrape too.
func (e view) lacksConnector() bool {
	s := e.Settings
	if s == nil || len(s.Connectors) > 0 || e.connected() {
		return false
	}
	scrapeShowsNone := !e.Metrics.Time.IsZero() && !e.Metrics.Value.Cache && e.totals.ExternalTokens == 0
	return s.ConnectorsKnown || s.Setup.AllArguments && scrapeShowsNone
}

// unclearConnector says why an engine that shows no NIXL may still be a decode.
func (e view) unclearConnector() string {
	const declare = "; declare the engine's role"
	switch metrics := e.Metrics.Value; {
	case e.Settings != nil && e.Settings.ConnectorsKnown, metrics.Cache:
		return e.otherHandOver()
	case metrics.Lazy:
		return "under Ray a NIXL connector shows only after its first transfer" + declare
	case e.totals.ExternalTokens > 0:
		return "the engine gets KV from a connector that kvscope cannot identify" + declare
	default:
		return ""
	}
}
