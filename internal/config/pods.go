package config

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kvscope/kvscope/internal/model"
)

// This file has the values that choose and reach engines in pods.

type (
	port          int
	scheme        string
	labelSelector struct{ selector labels.Selector }
)

func (p *port) UnmarshalYAML(node *yaml.Node) error {
	n, err := wholeNumber(node, 1, 1<<16-1)
	*p = port(n)
	return err
}

func (s *scheme) UnmarshalYAML(node *yaml.Node) error {
	if *s = scheme(strings.ToLower(node.Value)); *s != "http" && *s != "https" {
		return invalid(node, "http or https")
	}
	return nil
}

// UnmarshalYAML takes what kubectl's -l does, or a mapping of labels to values.
func (l *labelSelector) UnmarshalYAML(node *yaml.Node) (err error) {
	var set labels.Set
	if node.Kind == yaml.MappingNode && node.Decode(&set) == nil {
		l.selector, err = labels.ValidatedSelectorFromSet(set)
	} else {
		l.selector, err = labels.Parse(node.Value)
	}
	if err != nil || l.selector.Empty() {
		return invalid(node, `a label selector, such as "app=qwen,tier in (a,b)" or {app: qwen}`)
	}
	return nil
}

// matches is true for a selector that was not given. Labels that are not known match none, not even "!key".
func (l *labelSelector) matches(set map[string]string) bool {
	return l == nil || set != nil && l.selector.Matches(labels.Set(set))
}

// ParseThresholds checks a mapping in YAML or JSON as the config file's thresholds.
func ParseThresholds(text []byte) (model.ThresholdChanges, error) {
	set, err := decodeThresholds(text)
	if err != nil {
		return nil, err
	}
	var changes model.ThresholdChanges
	if text, err = json.Marshal(set); err == nil {
		err = json.Unmarshal(text, &changes)
	}
	return changes, err
}

func decodeThresholds(text []byte) (set thresholds, err error) {
	if err := decode(text, &set); err != nil {
		return thresholds{}, err
	}
	return set, nil
}

// thresholdsOf checks the changes again, since they may come from a recording. Bad ones set nothing.
func thresholdsOf(changes model.ThresholdChanges) (set thresholds) {
	if len(changes) > 0 {
		text, _ := json.Marshal(changes)
		set, _ = decodeThresholds(text)
	}
	return set
}
