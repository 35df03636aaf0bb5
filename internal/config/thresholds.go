package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// threshold is a key under thresholds.
type threshold struct {
	key   string
	parse func(*yaml.Node) (float64, error)
	field *float64
}

// settable lists the thresholds, each with its field of t.
func settable(t *model.Thresholds) []threshold {
	// No count is of use beyond a million, and no model takes ten million tokens.
	twoOrMore := func(node *yaml.Node) (float64, error) { return wholeNumber(node, 2, 1e6) }
	tokens := func(node *yaml.Node) (float64, error) { return wholeNumber(node, 0, 1e7) }
	return []threshold{
		{"min_requests", twoOrMore, &t.MinRequests},
		{shortPromptKey, tokens, &t.ShortPromptTokens},
		{"partial_share", share, &t.PartialShare},
		{"failed_share", share, &t.FailedShare},
		{"expired_share", share, &t.ExpiredShare},
		{"renewed_leases", twoOrMore, &t.RenewedLeases},
		{"hung_seconds", twoOrMore, &t.HungSeconds},
		{"slow_factor", twoOrMore, &t.SlowFactor},
		{"bypass_seconds", twoOrMore, &t.BypassSeconds},
	}
}

const shortPromptKey = "short_prompt_tokens"

// thresholds are the ones that are given, by key.
type thresholds model.ThresholdChanges

// ParseThresholds checks a mapping in YAML or JSON as the config file's thresholds.
func ParseThresholds(text []byte) (model.ThresholdChanges, error) {
	var set thresholds
	err := decode(text, &set)
	return model.ThresholdChanges(set), err
}

func (t *thresholds) UnmarshalYAML(node *yaml.Node) error {
	known := settable(&model.Thresholds{})
	keys := strings.Join(wording.Distinct(known, func(k threshold) string { return k.key }), ", ")
	var given map[string]yaml.Node
	if node.Decode(&given) != nil {
		return invalid(node, "a mapping with the keys "+keys)
	}
	set := thresholds{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		value := given[key]
		i := slices.IndexFunc(known, func(k threshold) bool { return k.key == key })
		if i < 0 {
			return errorAt(&value, fmt.Sprintf(unknownKeyFormat, key, keys))
		}
		n, err := known[i].parse(cmp.Or(value.Alias, &value))
		if err != nil {
			return err
		}
		set[key] = n
	}
	*t = set
	return nil
}

// apply checks each value again, since a pod's may come from a recording. A bad one sets nothing.
func (t thresholds) apply(into *model.Thresholds) {
	for _, k := range settable(into) {
		n, given := t[k.key]
		if !given {
			continue
		}
		if _, err := k.parse(&yaml.Node{Value: strconv.FormatFloat(n, 'f', -1, 64)}); err == nil {
			*k.field = n
			into.ShortPromptSet = into.ShortPromptSet || k.key == shortPromptKey
		}
	}
}

func share(node *yaml.Node) (float64, error) {
	n, err := ParseShare(node.Value)
	if inRange := n > 0 && n < 1; err != nil || !inRange { // NaN is in no range
		return 0, invalid(node, "a share above 0 and below 1, such as 0.2 or 20%")
	}
	return n, nil
}

// ParseShare reads 0.2 or 20%.
func ParseShare(text string) (float64, error) {
	digits, percent := strings.CutSuffix(text, "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a share such as 0.2 or 20%%", text)
	}
	if percent {
		n /= 100
	}
	return n, nil
}
