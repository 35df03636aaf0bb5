package vllm

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// connector is what kvscope knows of one of vLLM's connectors.
type connector struct {
	kind model.ConnectorKind

	// The rest is for a model.ConnectorWritten. Its arrivals show in decode's external tokens, so it needs no series of its own.

	// transport names the library that moves the KV.
	transport string
	// hold is how long prefill keeps the blocks that no decode asks for, unless
	// holdVariable says otherwise. It is zero where prefill writes unasked, and keeps none.
	hold         time.Duration
	holdVariable string
	// series begins the names of its own, where a release has them: "mooncake_" for vllm:mooncake_bytes_transferred.
	series string
}

// connectors has a row for each kv_connector. The short names are those of Dynamo's --connector.
var connectors = map[string]connector{
	"NixlConnector":     {kind: model.ConnectorPull},
	"NixlPullConnector": {kind: model.ConnectorPull},
	"nixl":              {kind: model.ConnectorPull},
	"NixlPushConnector": {kind: model.ConnectorPush},

	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/mooncake/mooncake_connector.py
	"MooncakeConnector": {
		kind: model.ConnectorWritten, transport: "Mooncake", series: "mooncake_",
		hold: 480 * time.Second, holdVariable: syntax.AddVariable("VLLM_MOONCAKE_ABORT_REQUEST_TIMEOUT"),
	},

	"OffloadingConnector":       {kind: model.ConnectorCache},
	"SimpleCPUOffloadConnector": {kind: model.ConnectorCache},
	"LMCacheConnectorV1":        {kind: model.ConnectorCache},
	"LMCacheConnectorV1Dynamic": {kind: model.ConnectorCache},
	"LMCacheMPConnector":        {kind: model.ConnectorCache},
	"MooncakeStoreConnector":    {kind: model.ConnectorCache},
	"FlexKVConnectorV1":         {kind: model.ConnectorCache},
	"HF3FSKVConnector":          {kind: model.ConnectorCache},
	"DynamoConnector":           {kind: model.ConnectorCache},
	"lmcache":                   {kind: model.ConnectorCache},
	"kvbm":                      {kind: model.ConnectorCache},
	"flexkv":                    {kind: model.ConnectorCache},
}

// LMCache is a cache unless its own settings turn its prefill-decode mode on. vLLM's arguments are the same for both.
// https://docs.lmcache.ai/api_reference/configurations.html
var (
	lmCachePD = connector{kind: model.ConnectorWritten, transport: "LMCache"}

	envLMCachePD   = syntax.AddFileSetting("LMCACHE_CONFIG_FILE", "enable_pd", "LMCACHE_ENABLE_PD")
	envLMCacheRole = syntax.AddFileSetting("LMCACHE_CONFIG_FILE", "pd_role", "LMCACHE_PD_ROLE")
	lmCacheRoles   = map[string]model.Role{"sender": model.RolePrefill, "receiver": model.RoleDecode}
)

// sharedCaches can also carry KV from one engine to another.
var sharedCaches = regexp.MustCompile(`^(LMCache|MooncakeStore)`)

// IsCache reports whether a connector is known to keep KV for its own engine, and not to hand it to another.
func IsCache(connector string) bool { return connectors[connector].kind == model.ConnectorCache }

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
	c.addConnector(settings, config, "")
	// As the only connector, and with a side to take, a shared cache is how prefill hands over to decode.
	role := model.RoleOfKVRole(config.Role)
	if role != "" && len(settings.Connectors) == 1 && !settings.HandsOver() && sharedCaches.MatchString(config.Connector) {
		settings.Role, settings.Connectors[0].Kind = role, model.ConnectorUnknown
	}
	for _, name := range c.Options[flagDynamoConnect] {
		if name != "none" && name != "null" {
			c.addConnector(settings, kvConfig{Connector: name}, "")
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
func (c command) addConnector(settings *model.Settings, config kvConfig, role model.Role) {
	role = cmp.Or(role, model.RoleOfKVRole(config.Role))
	for _, child := range config.Extra.Connectors {
		c.addConnector(settings, child, role)
	}
	if config.Connector == "" || len(config.Extra.Connectors) > 0 {
		return
	}
	row := cmp.Or(connectors[config.Connector], connector{kind: model.ConnectorUnknown})
	if pd, _ := strconv.ParseBool(c.Env[envLMCachePD]); pd && strings.HasPrefix(config.Connector, "LMCacheConnector") {
		row, role = lmCachePD, cmp.Or(lmCacheRoles[c.Env[envLMCacheRole]], role)
	}
	settings.Connectors = append(settings.Connectors,
		model.Connector{Name: model.CleanLabel(config.Connector), Kind: row.kind, Transport: row.transport, Holds: row.hold > 0})

	switch row.kind {
	case model.ConnectorCache:
		return // its kv_role says whether it stores or loads, not what the engine is
	case model.ConnectorPull, model.ConnectorPush:
		settings.Lease, settings.Bidirectional = duration(float64(config.Extra.Lease)), bool(config.Extra.Bidirectional)
	default:
		settings.Lease = cmp.Or(duration(seconds(c.Env[row.holdVariable])), row.hold, settings.Lease)
	}
	settings.Role = cmp.Or(settings.Role, role)
}
