package config

import (
	"math"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"
)

// This file has the values that choose and reach engines in pods.

type (
	port          int
	scheme        string
	labelSelector struct{ selector labels.Selector }
)

func (p *port) UnmarshalYAML(node *yaml.Node) error {
	n, err := wholeNumber(node, 1, math.MaxUint16)
	*p = port(n)
	return err
}

func (s *scheme) UnmarshalYAML(node *yaml.Node) error {
	*s = scheme(strings.ToLower(node.Value))
	if *s != "http" && *s != "https" {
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
