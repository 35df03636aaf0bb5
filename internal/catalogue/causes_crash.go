package catalogue

import "github.com/kvscope/kvscope/internal/model"

// Causes that a traceback shows by where it passed, whatever its words.
const (
	ConnectorRefusedConfig model.Cause = "connector_refused_config"
	ConnectorCrashed       model.Cause = "connector_crashed"
)

var refusedConfigCause = CauseEntry{
	Cause:   ConnectorRefusedConfig,
	Nature:  Fatal,
	Meaning: "the KV connector stopped it from starting",
	Harm:    "The engine never serves, and its GPUs stand idle.",
	Confirm: "The log's first traceback runs through the connector or its transport. The finding names the frame.",
	Remedy: "Read the exception, which often names the setting to change. If it names none, the connector does not " +
		"support this model, attention backend or parallel layout in this version: roll back the last change to them, or to the settings of KV transfer.",
	Lines: []string{`error: argument --kv-transfer-config`},
}

var crashedCause = CauseEntry{
	Cause:   ConnectorCrashed,
	Nature:  Certain,
	Meaning: "the engine crashed in the KV connector, in its transport, or over its results",
	Harm:    "All the engine's requests fail, and so do its peers' transfers with it. What brought it on may do so again after the restart.",
	Confirm: "The log has a fatal traceback or a native backtrace. The finding names its innermost frame that belongs to KV transfer.",
	Remedy: "Restart the engine if nothing else does, and keep its log (`kubectl logs --previous`). " +
		"Search the engine's and the transport's issues for the exception and the frame. If it began with a new image, router or setting, roll that back.",
}
