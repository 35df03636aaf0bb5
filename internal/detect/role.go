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
	return e.Role != model.RoleAggregated && (e.Metrics.Value.NIXL || len(e.State.Value) > 0 || e.flows.ranks > 0 || e.Settings.Has(model.ConnectorPull, model.ConnectorPush))
}

func (e *engine) inferRole() model.Role {
	if declared := e.declaredRole(); declared != "" {
		return declared
	}
	life := e.meter.totals
	fetchesMostKV := life.transfers > 0 && life.externalTokens > life.computedTokens && life.offloadBytes == 0 &&
		!e.Settings.Has(model.ConnectorPush) && (e.Settings == nil || !e.Settings.Bidirectional)
	switch {
	case fetchesMostKV:
		return model.RoleDecode
	case servesOnlyFirstTokens(life.traffic, e.meter.recent) && (e.usesNIXL() || e.Metrics.Value.Lazy):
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

// servesOnlyFirstTokens recognises prefill, whose requests ask for one token.
// Health checks may ask for one or for more, so the test is which of the two
// counts matches that of the real prompts.
func servesOnlyFirstTokens(life, recent traffic) bool {
	prompts, oneToken := life.prompts.above[smallPrompt], life.oneToken()
	if tooOftenForChecks := recent.prompts.between(tinyPrompt, smallPrompt) > minRoleRequests+mostCheckRate*recent.seconds; tooOftenForChecks {
		prompts = life.prompts.above[tinyPrompt]
	}
	return prompts >= minRoleRequests && oneToken >= 0.8*prompts &&
		(life.generations < 0.2*prompts || math.Abs(oneToken-prompts) < math.Abs(life.generations-prompts))
}

// owedKV reports whether the engine should receive KV, or why that is unclear.
func (e *engine) owedKV() (owed bool, unclear string) {
	switch {
	case e.role == model.RolePrefill, e.declaredRole() == model.RoleAggregated:
		return false, e.unknownConnector()
	case e.usesNIXL():
		return true, ""
	case e.Settings.Has(model.ConnectorUnknown):
		return false, e.unknownConnector()
	case e.Settings.Has(model.ConnectorCache), e.Metrics.Value.Cache:
		return false, ""
	case e.role == model.RoleDecode:
		return true, "" // declared, and started without the connector that it needs
	default:
		return false, e.unclearConnector()
	}
}

// offersKV reports whether the requests that the engine finishes should reach a decode by NIXL.
func (e *engine) offersKV() bool {
	otherConnector := e.Settings.Has(model.ConnectorUnknown, model.ConnectorCache) || e.Metrics.Value.Cache
	return e.role == model.RolePrefill && (e.usesNIXL() || !otherConnector)
}

// holdsBlocks reports whether expiries on the engine would mean a fault. On a
// bidirectional decode they are routine.
func (e *engine) holdsBlocks() bool {
	if e.Settings != nil && e.Settings.Bidirectional {
		return e.usesNIXL() && e.role == model.RolePrefill
	}
	return e.usesNIXL() && e.role != model.RoleDecode
}

func (e *engine) unknownConnector() string {
	if connector, found := e.Settings.Connector(model.ConnectorUnknown); found && !e.usesNIXL() && e.Role != model.RoleAggregated {
		return fmt.Sprintf("kvscope does not know the connector %s", connector.Name)
	}
	return ""
}

// unclearConnector says why an engine that shows no NIXL may still be a decode.
func (e *engine) unclearConnector() string {
	const declare = "; declare the engine's role"
	switch metrics := e.Metrics.Value; {
	case e.Settings != nil && e.Settings.ConnectorsKnown, metrics.Cache:
		return e.unknownConnector()
	case metrics.Lazy:
		return "under Ray a NIXL connector shows only after its first transfer" + declare
	case e.meter.totals.externalTokens > 0:
		return "the engine gets KV from a connector that kvscope cannot identify" + declare
	default:
		return ""
	}
}
