// Package config reads the --config.file, which sets role, pool, thresholds, mutes
// and access for chosen engines, and adds log patterns.
package config

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/model"
)

// Config is a checked config file. The zero value sets nothing.
type Config struct {
	Thresholds thresholds   `yaml:"thresholds"`
	Mute       []mute       `yaml:"mute"`
	Engines    []rule       `yaml:"engines"`
	Patterns   []logPattern `yaml:"log_patterns"`

	// text is what it was parsed from.
	text []byte
}

type rule struct {
	Match      selector   `yaml:"match"`
	Role       role       `yaml:"role"`
	Pool       poolName   `yaml:"pool"`
	Thresholds thresholds `yaml:"thresholds"`
	Mute       []mute     `yaml:"mute"`
	Port       port       `yaml:"port"`
	Scheme     scheme     `yaml:"scheme"`
	Ignore     *bool      `yaml:"ignore"`

	// fitted is set once Match has fitted an engine.
	fitted *atomic.Bool
}

type selector struct {
	Name      *glob          `yaml:"name"`
	Model     *glob          `yaml:"model"`
	Pool      *glob          `yaml:"pool"`
	Namespace *glob          `yaml:"namespace"`
	Labels    *labelSelector `yaml:"labels"`
}

// Parse checks a config file strictly: an unknown key or value is an error.
func Parse(content []byte) (*Config, error) {
	config := &Config{text: content}
	if err := decode(content, config); err != nil {
		return nil, err
	}
	for i, rule := range config.Engines {
		if rule.Match == (selector{}) {
			return nil, fmt.Errorf(`engines: entry %d has no match: give name, model, pool, namespace or labels (name: "*" matches all)`, i+1)
		}
		config.Engines[i].fitted = new(atomic.Bool)
	}
	if err := checkPatterns(config.Patterns); err != nil {
		return nil, err
	}
	return config, nil
}

// Text returns the config as YAML that parses to the same, without the operator's comments. It is empty if nothing is set.
func (c *Config) Text() string {
	var document yaml.Node
	if yaml.Unmarshal(c.text, &document) != nil || len(document.Content) == 0 {
		return ""
	}
	dropComments(&document)
	text, _ := yaml.Marshal(&document) // it has just been read
	return string(text)
}

func dropComments(node *yaml.Node) {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	for _, child := range node.Content {
		dropComments(child)
	}
}

// Apply sets the engine's policy, and its role and pool where a rule gives them. server is the engine's name
// without its suffix. access is what the pod's annotations say, and is returned as the rules change it.
// Later rules win over earlier ones, and all win over annotations.
func (c *Config) Apply(engine *model.Engine, server string, access model.Access) model.Access {
	engine.Policy = model.Policy{Thresholds: model.DefaultThresholds()}
	extend(&engine.Policy, c.Thresholds, c.Mute)
	if engine.Pod != nil {
		extend(&engine.Policy, thresholds(engine.Pod.Thresholds), nil)
	}
	for _, rule := range c.Engines {
		if !rule.Match.matches(engine, server) {
			continue
		}
		rule.fitted.Store(true)
		engine.Role, engine.Pool = cmp.Or(model.Role(rule.Role), engine.Role), cmp.Or(string(rule.Pool), engine.Pool)
		access.Port, access.Scheme = cmp.Or(int(rule.Port), access.Port), cmp.Or(string(rule.Scheme), access.Scheme)
		if rule.Ignore != nil {
			access.Ignore = *rule.Ignore
		}
		extend(&engine.Policy, rule.Thresholds, rule.Mute)
	}
	return access
}

// Fitted says of each entry of engines whether its match has fitted an engine since the file was loaded.
func (c *Config) Fitted() (fitted []bool) {
	for _, rule := range c.Engines {
		fitted = append(fitted, rule.fitted.Load())
	}
	return fitted
}

func (s selector) matches(engine *model.Engine, server string) bool {
	if s.Namespace != nil || s.Labels != nil {
		if pod := engine.Pod; pod == nil || !s.Namespace.matches(pod.Namespace) || !s.Labels.matches(pod.Labels) {
			return false
		}
	}
	return (s.Name.matches(engine.Name) || s.Name.matches(server)) && s.Model.matches(engine.Model) && s.Pool.matches(engine.Pool)
}

func extend(policy *model.Policy, set thresholds, mutes []mute) {
	set.apply(&policy.Thresholds)
	for _, m := range mutes {
		policy.Mutes = append(policy.Mutes, model.Mute(m))
	}
}
