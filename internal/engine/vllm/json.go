package vllm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/engine/launch"
)

// This file names what is kept of the flags whose values are JSON. The rest may hold keys.

const (
	// maxConnectors is above any real list. A MultiConnector counts too, so it also bounds their nesting.
	maxConnectors = 32
	// maxLease is above any real lease, and keeps sums of leases from overflowing.
	maxLease = 24 * time.Hour
)

// kvConfig is the named part of --kv-transfer-config: https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/config/kv_transfer.py#L23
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

func reduceKVConfig(text string) (string, error) {
	var config kvConfig
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return "", errors.New("its --kv-transfer-config is not the JSON that vLLM takes") // err could quote a secret
	}
	if config.count() > maxConnectors {
		return "", fmt.Errorf("its --kv-transfer-config has more than %d connectors", maxConnectors)
	}
	named, err := json.Marshal(config)
	return string(named), err
}

func (k kvConfig) count() int {
	n := 1
	for _, child := range k.Extra.Connectors {
		n += child.count()
	}
	return n
}

// kvConfig is empty if the flag is not given, and fails if it could not be read.
func (c command) kvConfig() (config kvConfig, err error) {
	err = json.Unmarshal([]byte(cmp.Or(c.Text(flagKVConfig), "{}")), &config)
	return config, err
}

// namedJSON is the named part of the other flags.
type namedJSON struct {
	Backend   string  `json:"backend,omitempty"`
	Method    string  `json:"method,omitempty"`
	Events    boolean `json:"enable_kv_cache_events,omitempty"`
	Publisher string  `json:"publisher,omitempty"`
	Endpoint  string  `json:"endpoint,omitempty"`
}

func decodeNamed(text string) (named namedJSON) {
	_ = json.Unmarshal([]byte(text), &named) // vLLM refuses to start with any other shape
	return named
}

func reduceJSON(text string) (string, error) {
	named := decodeNamed(text)
	if port := boundPort(named.Endpoint); port != 0 {
		named.Endpoint = "tcp://*:" + strconv.Itoa(port)
	} else if named.Endpoint != "" {
		named.Endpoint = "redacted"
	}
	reduced, err := json.Marshal(named)
	return string(reduced), err
}

// boundPort is zero for an endpoint of KV events that vLLM connects to, and does not listen on:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_events.py#L420
func boundPort(endpoint string) int {
	if !strings.HasPrefix(endpoint, "tcp://") || !strings.Contains(endpoint, "*") && !strings.Contains(endpoint, "::") {
		return 0
	}
	return launch.ParsePort(endpoint[strings.LastIndex(endpoint, ":")+1:])
}

// boolean is a field that vLLM declares as a bool. Pydantic then takes words such as "yes" for it too.
type boolean bool

func (b *boolean) UnmarshalJSON(text []byte) error {
	*b = boolean(slices.Contains([]string{"true", "t", "yes", "y", "on", "1", "1.0"}, strings.ToLower(strings.Trim(string(text), `"`))))
	return nil
}

// vLLM checks no type in the extra config. These types keep only the meaning of
// what is there, so that nothing else can be published with them.
type (
	lease float64
	truth bool
	// backends holds only the names that matter to the checks.
	backends []string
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

func (b *backends) UnmarshalJSON(text []byte) error {
	*b = backends{"other"}
	for _, name := range []string{"UCX", "LIBFABRIC"} {
		if strings.Contains(string(text), strconv.Quote(name)) {
			*b = append(slices.DeleteFunc(*b, func(kept string) bool { return kept == "other" }), name)
		}
	}
	return nil
}

// seconds is zero for anything but a positive number.
func seconds(text string) float64 {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
		return min(n, maxLease.Seconds())
	}
	return 0
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
