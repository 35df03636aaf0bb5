package config

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// Each value checks itself as it is decoded, so that its error has a line number.
type (
	role     model.Role
	mute     model.Mute
	poolName string
	// glob matches whole texts, with * for any run of characters.
	glob struct{ pattern *regexp.Regexp }
)

func invalid(node *yaml.Node, wanted string) error {
	found := strconv.Quote(node.Value)
	if node.Kind != yaml.ScalarNode {
		found = "a list or mapping"
	}
	return errorAt(node, fmt.Sprintf("expected %s, not %s", wanted, found))
}

// errorAt returns the type of error after which the YAML library goes on, so that one run names several mistakes.
func errorAt(node *yaml.Node, message string) error {
	return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: %s", node.Line, message)}}
}

// grouped matches 2,048, and 2.000, which is two to some and two thousand to others.
var grouped = regexp.MustCompile(`^\d{1,3}([.,' ]\d{3})+$`)

func wholeNumber(node *yaml.Node, least, most float64) (float64, error) {
	if grouped.MatchString(node.Value) {
		return 0, invalid(node, "a whole number with no separator between its digits")
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(node.Value, "_", ""), 64)
	if err != nil || n != math.Trunc(n) || n < least || n > most {
		return 0, invalid(node, fmt.Sprintf("a whole number from %.0f to %.0f", least, most))
	}
	return n, nil
}

func (r *role) UnmarshalYAML(node *yaml.Node) error {
	parsed, err := model.ParseRole(node.Value)
	if err != nil {
		return invalid(node, "prefill, decode or aggregated")
	}
	*r = role(parsed)
	return nil
}

// UnmarshalYAML takes a kind, a cause, or kind/cause.
func (m *mute) UnmarshalYAML(node *yaml.Node) error {
	var names []string
	for _, kind := range catalogue.Entries {
		names = append(names, string(kind.Kind))
		for _, cause := range kind.Causes {
			names = append(names, string(cause.Cause))
			switch node.Value {
			case string(kind.Kind):
				*m = mute{Kind: kind.Kind}
			case string(cause.Cause):
				*m = mute{Cause: cause.Cause}
			case string(kind.Kind) + "/" + string(cause.Cause):
				*m = mute{Kind: kind.Kind, Cause: cause.Cause}
			}
		}
	}
	if *m != (mute{}) {
		return nil
	}
	slices.Sort(names)
	return invalid(node, "a kind, a cause or kind/cause ("+strings.Join(slices.Compact(names), ", ")+")")
}

func (p *poolName) UnmarshalYAML(node *yaml.Node) error {
	*p = poolName(node.Value)
	return checkName(node, "one name")
}

func (g *glob) UnmarshalYAML(node *yaml.Node) (err error) {
	if err := checkName(node, "one name, with * for any text"); err != nil {
		return err
	}
	g.pattern, err = regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(node.Value), `\*`, ".*") + "$")
	return err
}

// checkName refuses what comes with pasted text, and would silently match nothing.
func checkName(node *yaml.Node, wanted string) error {
	switch name := node.Value; {
	case name == "":
		return invalid(node, wanted)
	case strings.ContainsAny(name, "“”‘’„"):
		return invalid(node, "a name in straight quotes or none")
	case name != strings.TrimSpace(model.CleanLabel(name)):
		return invalid(node, "a name of up to 200 bytes, with no invisible character")
	default:
		return nil
	}
}

// matches is true for a glob that was not given.
func (g *glob) matches(text string) bool { return g == nil || g.pattern.MatchString(text) }
