package vllm

import (
	"cmp"
	"regexp"

	"github.com/kvscope/kvscope/internal/model"
)

// connectorKinds says what each known connector does. The short names are those
// of Dynamo's --connector.
var connectorKinds = map[string]model.ConnectorKind{
	"NixlConnector":     model.ConnectorPull,
	"NixlPullConnector": model.ConnectorPull,
	"nixl":              model.ConnectorPull,
	"NixlPushConnector": model.ConnectorPush,

	"OffloadingConnector":       model.ConnectorCache,
	"SimpleCPUOffloadConnector": model.ConnectorCache,
	"LMCacheConnectorV1":        model.ConnectorCache,
	"LMCacheConnectorV1Dynamic": model.ConnectorCache,
	"LMCacheMPConnector":        model.ConnectorCache,
	"MooncakeStoreConnector":    model.ConnectorCache,
	"FlexKVConnectorV1":         model.ConnectorCache,
	"HF3FSKVConnector":          model.ConnectorCache,
	"DynamoConnector":           model.ConnectorCache,
	"lmcache":                   model.ConnectorCache,
	"kvbm":                      model.ConnectorCache,
	"flexkv":                    model.ConnectorCache,
}

// sharedCaches can also carry KV from one engine to another.
var sharedCaches = regexp.MustCompile(`^(LMCache|MooncakeStore)`)

// IsCache reports whether a connector is known to keep KV for its own engine, and not to hand it to another.
func IsCache(connector string) bool { return connectorKinds[connector] == model.ConnectorCache }

var dynamoRoles = map[string]model.Role{
	"prefill": model.RolePrefill,
	"decode":  model.RoleDecode,
	"agg":     model.RoleAggregated,
}

func (c command) readConnectors(settings *model.Settings) {
	config, err := c.kvConfig()
	// Older Dynamo adds NIXL without any flag, and an unread file may add anything.
	// A front end without local ranks need not be told of its engines' connectors.
	showsAll := !c.Program.Wraps && !c.Partial() && c.Text(flagDPLocal) != "0"
	settings.ConnectorsKnown = err == nil && (c.Has(flagKVConfig) || c.Has(flagDynamoConnect) || showsAll)
	addConnector(settings, config, "")
	// As the only connector, and with a side to take, a shared cache is how prefill hands over to decode.
	if role := model.RoleOfKVRole(config.Role); role != "" && len(settings.Connectors) == 1 && sharedCaches.MatchString(config.Connector) {
		settings.Role, settings.Connectors[0].Kind = role, model.ConnectorUnknown
	}
	for _, name := range c.Options[flagDynamoConnect] {
		if name != "none" && name != "null" {
			addConnector(settings, kvConfig{Connector: name}, "")
		}
	}

	switch {
	case c.Has(flagDynamoMode):
		settings.Role = dynamoRoles[c.Text(flagDynamoMode)]
	case c.Has(flagDynamoPrefill):
		settings.Role = model.RolePrefill
	case c.Has(flagDynamoDecode):
		settings.Role = model.RoleDecode
	}
}

// addConnector adds a connector, or the children of a MultiConnector, which inherit its role.
func addConnector(settings *model.Settings, config kvConfig, role model.Role) {
	role = cmp.Or(role, model.RoleOfKVRole(config.Role))
	for _, child := range config.Extra.Connectors {
		addConnector(settings, child, role)
	}
	if config.Connector == "" || len(config.Extra.Connectors) > 0 {
		return
	}
	kind := cmp.Or(connectorKinds[config.Connector], model.ConnectorUnknown)
	settings.Connectors = append(settings.Connectors, model.Connector{Name: model.CleanLabel(config.Connector), Kind: kind})
	// A cache's kv_role says whether it stores or loads, not what the engine is.
	if kind != model.ConnectorCache {
		settings.Role = cmp.Or(settings.Role, role)
	}
	if kind == model.ConnectorPull || kind == model.ConnectorPush {
		settings.Lease, settings.Bidirectional = duration(float64(config.Extra.Lease)), bool(config.Extra.Bidirectional)
	}
}
