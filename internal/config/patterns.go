package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// maxPatterns bounds the values of the label cause, since every pattern may add one.
const maxPatterns = 100

type logPattern struct {
	Regex   lineRegex `yaml:"regex"`
	Kind    kindName  `yaml:"kind"`
	Cause   causeName `yaml:"cause"`
	Summary sentence  `yaml:"summary"`
	Remedy  sentence  `yaml:"remedy"`
}

type (
	lineRegex string
	kindName  model.Kind
	causeName model.Cause
	sentence  string
)

// LogPatterns returns the lines that the file adds to those that kvscope knows.
func (c *Config) LogPatterns() []model.LogPattern {
	var patterns []model.LogPattern
	for _, p := range c.Patterns {
		patterns = append(patterns, model.LogPattern{
			Regex: string(p.Regex), Kind: model.Kind(p.Kind), Cause: model.Cause(p.Cause),
			Summary: string(p.Summary), Remedy: string(p.Remedy),
		})
	}
	return patterns
}

func checkPatterns(patterns []logPattern) error {
	if len(patterns) > maxPatterns {
		return fmt.Errorf("log_patterns: there are %d entries; the most is %d", len(patterns), maxPatterns)
	}
	for i, p := range patterns {
		if p.Regex == "" || p.Kind == "" || p.Cause == "" {
			return fmt.Errorf("log_patterns: entry %d needs a regex, a kind and a cause", i+1)
		}
		if kinds := kindsOf(model.Cause(p.Cause)); len(kinds) > 0 && !slices.Contains(kinds, string(p.Kind)) {
			return fmt.Errorf("log_patterns: entry %d: %s is a cause of %s, not of %s", i+1, p.Cause, strings.Join(kinds, " and "), p.Kind)
		}
	}
	return nil
}

func kindsOf(cause model.Cause) (kinds []string) {
	for _, entry := range catalogue.Entries {
		if slices.ContainsFunc(entry.Causes, func(known catalogue.CauseEntry) bool { return known.Cause == cause }) {
			kinds = append(kinds, string(entry.Kind))
		}
	}
	return kinds
}

func allKinds() (kinds []string) {
	for _, entry := range catalogue.Entries {
		kinds = append(kinds, string(entry.Kind))
	}
	return kinds
}

func (r *lineRegex) UnmarshalYAML(node *yaml.Node) error {
	compiled, err := regexp.Compile(node.Value)
	switch {
	case err != nil:
		return invalid(node, fmt.Sprintf("a regular expression in RE2 syntax (%s)", strings.TrimPrefix(err.Error(), "error parsing regexp: ")))
	case compiled.MatchString(""):
		return invalid(node, "a regular expression that does not match an empty line")
	case strings.ContainsAny(node.Value, "\n\b"):
		// In YAML's double quotes \b is a backspace, and a block ends with a line break.
		return invalid(node, "a regular expression on one line, in single quotes")
	}
	for _, group := range compiled.SubexpNames() {
		if group != "" && !slices.Contains([]string{"request", "peer", "address"}, group) {
			return invalid(node, "a regular expression whose named groups are request, peer or address")
		}
	}
	*r = lineRegex(node.Value)
	return nil
}

func (k *kindName) UnmarshalYAML(node *yaml.Node) error {
	if !slices.Contains(allKinds(), node.Value) {
		return invalid(node, "a kind ("+strings.Join(allKinds(), ", ")+")")
	}
	*k = kindName(node.Value)
	return nil
}

var causeSyntax = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

func (c *causeName) UnmarshalYAML(node *yaml.Node) error {
	if !causeSyntax.MatchString(node.Value) || slices.Contains(allKinds(), node.Value) {
		return invalid(node, "a cause: up to 64 lower-case letters, digits and underscores that are not a kind's name")
	}
	*c = causeName(node.Value)
	return nil
}

func (s *sentence) UnmarshalYAML(node *yaml.Node) error {
	const maxBytes = 1000
	text := strings.Join(strings.Fields(node.Value), " ")
	if text == "" || text != model.CleanText(text, maxBytes) {
		return invalid(node, fmt.Sprintf("printable text of up to %d bytes", maxBytes))
	}
	*s = sentence(text)
	return nil
}
