package vllm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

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

const (
	// maxConnectors counts a MultiConnector too, so it also bounds their nesting.
	maxConnectors = 32
	maxLease      = 24 * time.Hour
)

// kvConfig is the named part of --kv-transfer-config.
type kvConfig struct {
	Connector    string  `json:"kv_connector,omitempty"`
	Role         string  `json:"kv_role,omitempty"`
	Policy       string  `json:"kv_load_failure_policy,omitempty"`
	BufferDevice string  `json:"kv_buffer_device,omitempty"`
	Permute      boolean `json:"enable_permute_local_kv,omitempty"`
	Extra        struct {
		Connectors    []kvConfig `json:"connectors,omitempty"`
		Lease         lease      `json:"kv_lease_duration,omitempty"`
		Bidirectional truth      `json:"bidirectional_kv_xfer,omitempty"`
		Backends      backends   `json:"backends,omitempty"`
		EnforceHash   *truth     `json:"enforce_handshake_compat,omitempty"`
	} `json:"kv_connector_extra_config,omitzero"`
}

// vLLM checks no type in the extra config. These two keep only the meaning of
// what is there, so that nothing else can be published with them.
type (
	lease float64
	truth bool
)

func (l *lease) UnmarshalJSON(text []byte) error {
	*l = lease(seconds(strings.Trim(string(text), `"`)))
	return nil
}

// UnmarshalJSON follows Python, to which even the text "False" is true.
func (t *truth) UnmarshalJSON(text []byte) error {
	*t = truth(!slices.Contains([]string{"false", "null", "0", "0.0", `""`, "[]", "{}"}, string(text)))
	return nil
}

func (c *Command) kvConfig() (kvConfig, error) {
	var config kvConfig
	if c.options.has(flagKVConfig) && json.Unmarshal([]byte(c.options.text(flagKVConfig)), &config) != nil {
		return kvConfig{}, errors.New("its --kv-transfer-config is not the JSON that vLLM takes")
	}
	if config.count() > maxConnectors {
		return kvConfig{}, fmt.Errorf("its --kv-transfer-config has more than %d connectors", maxConnectors)
	}
	return config, nil
}

func (k kvConfig) count() int {
	n := 1
	for _, child := range k.Extra.Connectors {
		n += child.count()
	}
	return n
}

func (c *Command) namedKVConfig() string {
	config, err := c.kvConfig()
	if err != nil {
		return invalid
	}
	return jsonText(config)
}

func (c *Command) readConnectors(settings *model.Settings) {
	config, err := c.kvConfig()
	// Older Dynamo adds NIXL without any flag, and an unread file may add anything.
	// A front end without local ranks need not be told of its engines' connectors.
	showsAll := !c.dialect.Wraps && !c.options.has(flagConfig) && c.options.text(flagDPLocal) != "0"
	settings.ConnectorsKnown = err == nil && (c.options.has(flagKVConfig) || c.options.has(flagDynamoConnect) || showsAll)
	addConnector(settings, config, "")
	// As the only connector, and with a side to take, a shared cache is how prefill hands over to decode.
	if role := model.RoleOfKVRole(config.Role); role != "" && len(settings.Connectors) == 1 && sharedCaches.MatchString(config.Connector) {
		settings.Role, settings.Connectors[0].Kind = role, model.ConnectorUnknown
	}
	for _, name := range c.options[flagDynamoConnect] {
		if name != "none" && name != "null" {
			addConnector(settings, kvConfig{Connector: name}, "")
		}
	}

	switch {
	case c.options.has(flagDynamoMode):
		settings.Role = dynamoRoles[c.options.text(flagDynamoMode)]
	case c.options.has(flagDynamoPrefill):
		settings.Role = model.RolePrefill
	case c.options.has(flagDynamoDecode):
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

// seconds is zero for anything but a positive number.
func seconds(text string) float64 {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
		return min(n, maxLease.Seconds())
	}
	return 0
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
