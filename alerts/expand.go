package alerts

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

// Rules are written as PromQL in which a $word stands for an option, a list of
// labels or a recorded series. Expanding them also gives each of the exporter's
// series the site's selector, and refuses one that is not declared.

// token matches a $word, or a metric that is no part of a recorded name, with its opening brace.
var token = regexp.MustCompile(`\$up\b\{?|\$\w+|:?\bkvscope_\w+\{?`)

type expander struct {
	selector string
	words    map[string]string
}

func expand(o Options, groups []Group) []Group {
	e := expander{o.Selector, map[string]string{
		// Alerts keep only the pool's labels, so that neither a refined cause nor a replaced pod makes a new one.
		"cluster": o.ClusterLabel, "pool": o.ClusterLabel + ", pool", "engine": o.ClusterLabel + ", pool, engine",
		"node": o.ClusterLabel + ", instance", "target": o.ClusterLabel + ", job, instance",

		"stoppedFor": o.StoppedFor, "failingFor": o.FailingFor, "strandedFor": o.StrandedFor, "ticketFor": o.TicketFor, "trendFor": o.TrendFor,
		"bridge": o.Bridge, "replacement": o.Replacement, "newFor": o.NewFor,
		"pageShare": strconv.FormatFloat(o.PageShare, 'f', -1, 64), "pagePercent": fmt.Sprintf("%.4g%%", 100*o.PageShare),
		"runbooks": o.RunbookURL, "grafana": strings.TrimSuffix(o.GrafanaURL, "/"),

		"expected": anyOf(model.ExpectedReasons...), "push": string(model.ConnectorPush),
	}}
	for _, group := range groups {
		for _, rule := range group.Rules {
			if _, taken := e.words[rule.alias]; taken {
				panic("alerts: $" + rule.alias + " has two meanings")
			} else if rule.alias != "" {
				e.words[rule.alias] = rule.Record
			}
		}
	}
	for _, group := range groups {
		for i := range group.Rules {
			rule := &group.Rules[i]
			if rule.Alert != "" {
				maps.Copy(rule.Labels, o.Labels)
				rule.Annotations["runbook_url"] = "$runbooks#" + strings.ToLower(rule.Alert)
			}
			rule.Expr = e.query(rule.Expr)
			book := &rule.Runbook
			for _, text := range []*string{&rule.For, &rule.KeepFiringFor, &rule.When, &rule.Help, &book.Meaning, &book.Harm, &book.Confirm, &book.Fix} {
				*text = e.text(*text)
			}
			for name, text := range rule.Annotations {
				rule.Annotations[name] = e.text(text)
			}
		}
	}
	return groups
}

func (e expander) query(expr string) string {
	return token.ReplaceAllStringFunc(expr, func(found string) string {
		name, open := strings.CutSuffix(found, "{")
		switch {
		case name == "$up":
			name = "up"
		case name[0] == ':':
			return found
		case name[0] == '$':
			return e.word(found)
		case !declared(name):
			panic("alerts: " + name + " is not declared in internal/metrics")
		}
		switch {
		case e.selector == "" && open:
			return name + "{"
		case e.selector == "":
			return name
		case open:
			return name + "{" + e.selector + ", "
		default:
			return name + "{" + e.selector + "}"
		}
	})
}

// text expands prose and templates, where the selector's quotes and percent signs would do harm.
func (e expander) text(text string) string { return token.ReplaceAllStringFunc(text, e.word) }

// word leaves alone what it does not know, such as a template's variables.
func (e expander) word(found string) string {
	if meaning, known := e.words[strings.TrimPrefix(found, "$")]; known {
		return meaning
	}
	return found
}

func declared(name string) bool {
	return slices.ContainsFunc(metrics.All(), func(m *metrics.Metric) bool {
		return m.Name == name || m.Type == metrics.Histogram && (m.Name+"_sum" == name || m.Name+"_count" == name)
	})
}

// anyOf returns a regular expression for a matcher.
func anyOf[T ~string](values ...T) string {
	var names []string
	for _, value := range values {
		names = append(names, string(value))
	}
	return strings.Join(names, "|")
}

// Labelled returns expr with one more label.
func Labelled[T ~string](expr, label string, value T) string {
	return fmt.Sprintf(`label_replace(%s, %q, %q, "", "")`, expr, label, value)
}
