package detect

import (
	"fmt"
	"math"

	"github.com/kvscope/kvscope/internal/model"
)

// minRoleRequests is the fewest requests from which behaviour shows a role.
const minRoleRequests = 3

// declaredRole is what the operator, or else the engine's arguments, say.
func (e *engine) declaredRole() model.Role {
	if e.Role == "" && e.Settings != nil {
		return e.Settings.Role
	}
	return e.Role
}

func (e *engine) usesNIXL() bool {
	// LMCache and expert parallelism call NIXL too, so its probes speak only where the arguments do not.
	traced := e.flows.ranks > 0 && (e.Settings == nil || !e.Settings.ConnectorsKnown)
	return e.Role != model.RoleAggregated && (e.Metrics.Value.NIXL || traced || e.ProvesNIXL())
}

func (e *engine) inferRole() model.Role {
	if declared := e.declaredRole(); declared != "" {
		return declared
	}
	life := e.meter.totals
	fetchesMostKV := life.fetchesKV() && life.externalTokens > life.computedTokens &&
		!e.Settings.Has(model.ConnectorPush) && (e.Settings == nil || !e.Settings.Bidirectional)
	switch {
	case fetchesMostKV:
		return model.RoleDecode
	case servesOnlyFirstTokens(&life, e.meter.recent) && (e.usesNIXL() || e.Metrics.Value.Lazy):
		return model.RolePrefill
	case e.usesNIXL() && e.intake.everArrived:
		return model.RoleDecode
	case e.usesNIXL() && e.role == model.RolePrefill && life.prompts.above[smallPrompt] < minRoleRequests:
		return e.role // just restarted, or idle
	case e.usesNIXL(), e.unclearConnector() != "", e.Metrics.Time.IsZero() && (e.Settings == nil || !e.Settings.ConnectorsKnown):
		return model.RoleUnknown
	default:
		return model.RoleAggregated
	}
}

// fetchesKV reports whether the engine makes transfers, and has external tokens that no offload tier explains.
func (t *totals) fetchesKV() bool {
	return t.transfers > 0 && t.externalTokens > 0 && t.offloadBytes == 0
}

// servesOnlyFirstTokens recognises prefill, whose requests ask for one token.
// Health checks may ask for one or for more, so the test is which of the two
// counts matches that of the real prompts.
func servesOnlyFirstTokens(life *totals, recent traffic) bool {
	prompts, oneToken := life.prompts.above[smallPrompt], life.oneToken()
	if tooOftenForChecks := recent.prompts.between(tinyPrompt, smallPrompt) > minRoleRequests+mostCheckRate*recent.seconds; tooOftenForChecks {
		prompts = life.prompts.above[tinyPrompt]
	}
	// On a decode, health checks may happen to be as many as the real prompts.
	return prompts >= minRoleRequests && oneToken >= 0.8*prompts &&
		(life.generations < 0.2*prompts || !life.fetchesKV() && math.Abs(oneToken-prompts) < math.Abs(life.generations-prompts))
}

// owedKV reports whether the engine should receive KV by NIXL, or why that is unclear.
func (e *engine) owedKV() (owed bool, unclear string) {
	declared := e.declaredRole()
	switch {
	case e.role == model.RolePrefill, declared == model.RoleAggregated:
		return false, e.otherHandOver()
	case e.usesNIXL() && (declared != "" && !e.Settings.Has(model.ConnectorUnknown) || e.ProvesNIXL() || e.intake.everArrived):
		return true, ""
	case e.otherHandOver() != "":
		return false, e.otherHandOver()
	case e.usesNIXL():
		return false, "its NIXL series are all zero, as vLLM's Rust front end serves them for any engine; declare the engine's role"
	case e.Settings.Has(model.ConnectorCache), e.Metrics.Value.Cache:
		return false, ""
	case e.role == model.RoleDecode:
		return true, "" // declared, and started without the connector that it needs
	default:
		return false, e.unclearConnector()
	}
}

// offersKV reports whether the requests that the engine finishes should reach a decode by NIXL.
func (e *engine) offersKV() bool { return e.role == model.RolePrefill && e.otherHandOver() == "" }

// otherHandOver says why the engine's KV may take a way that kvscope does not judge.
func (e *engine) otherHandOver() string {
	unknown, hasUnknown := e.Settings.Connector(model.ConnectorUnknown)
	switch takesSide := e.role == model.RolePrefill || e.role == model.RoleDecode; {
	case e.Role == model.RoleAggregated, e.ProvesNIXL():
		return ""
	case hasUnknown:
		return fmt.Sprintf("kvscope does not judge transfers through the connector %s", unknown.Name)
	case !takesSide, e.usesNIXL():
		return ""
	case e.Settings.Has(model.ConnectorCache), e.Metrics.Value.Cache:
		return "it has only a cache connector, and kvscope does not judge a hand-over through a cache"
	case e.role == model.RolePrefill && e.Pod != nil && e.Pod.RoleIsLabel && !e.lacksConnector():
		return "neither its arguments nor its metrics show its connector"
	default:
		return ""
	}
}

// lacksConnector needs all the arguments. Where the launcher may add a connector by itself, it needs the page too.
func (e *engine) lacksConnector() bool {
	s := e.Settings
	if s == nil || len(s.Connectors) > 0 || e.usesNIXL() {
		return false
	}
	pageShowsNone := !e.Metrics.Time.IsZero() && !e.Metrics.Value.Cache && e.meter.totals.externalTokens == 0
	return s.ConnectorsKnown || s.Setup.AllArguments && pageShowsNone
}

// holdsBlocks reports whether expiries on the engine would mean a fault. On a
// bidirectional decode they are routine.
func (e *engine) holdsBlocks() bool {
	if e.Settings != nil && e.Settings.Bidirectional {
		return e.usesNIXL() && e.role == model.RolePrefill
	}
	return e.usesNIXL() && e.role != model.RoleDecode
}

// unclearConnector says why an engine that shows no NIXL may still be a decode.
func (e *engine) unclearConnector() string {
	const declare = "; declare the engine's role"
	switch metrics := e.Metrics.Value; {
	case e.Settings != nil && e.Settings.ConnectorsKnown, metrics.Cache:
		return e.otherHandOver()
	case metrics.Lazy:
		return "under Ray a NIXL connector shows only after its first transfer" + declare
	case e.meter.totals.externalTokens > 0:
		return "the engine gets KV from a connector that kvscope cannot identify" + declare
	default:
		return ""
	}
}
