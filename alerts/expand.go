package alerts

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

// token matches a $word or the name of a series, then its own matchers, then its @scope.
var token = regexp.MustCompile(`(\$\w+|\b(?:\w+:)?kvscope_[\w:]+)(?:\{([^}]*)\})?(?:@(\w+))?`)

var word = regexp.MustCompile(`\$\w+`)

// Expander turns the queries of the rules and the dashboards into PromQL.
//
// In a query, a $word stands for an option, a threshold, a list of labels, a recorded series or, as $up, Prometheus's own up.
// A series that is neither declared nor recorded is refused.
type Expander struct {
	words  map[string]string
	series map[string]Series
}

// Series is a series as a query names it.
type Series struct {
	// Labels of a recorded series are only those that its level implies.
	Labels []string
	// Selector is the site's. It is empty for a recorded series, whose rule has applied it and dropped its labels.
	Selector string
	// Internal is set for a recorded series that is not meant for use outside the rules.
	Internal bool
	// Scope is the word that follows the series after an @, if any.
	Scope string
}

// NewExpander returns the expander for the rules of these options.
func NewExpander(o Options) Expander {
	e := Expander{words: wordsOf(o), series: map[string]Series{"up": {Selector: o.Selector}}}
	for _, m := range metrics.All() {
		for _, name := range m.SeriesNames() {
			e.series[name] = Series{Labels: m.Labels, Selector: o.Selector}
		}
	}
	labelsOfLevel := map[string][]string{"pool": {"pool"}, "engine": {"pool", "engine"}}
	for _, group := range unexpanded(o) {
		for _, rule := range group.Rules {
			if rule.Record == "" {
				continue
			}
			if _, taken := e.words[rule.alias]; taken {
				panic("alerts: $" + rule.alias + " has two meanings")
			}
			level, _, _ := strings.Cut(rule.Record, ":")
			e.words[rule.alias] = rule.Record
			e.series[rule.Record] = Series{Labels: labelsOfLevel[level], Internal: rule.Help == ""}
		}
	}
	return e
}

func wordsOf(o Options) map[string]string {
	words := map[string]string{
		// Alerts keep only the pool's labels, so that neither a refined cause nor a replaced pod makes a new one.
		"cluster": o.ClusterLabel, "pool": o.ClusterLabel + ", pool", "engine": o.ClusterLabel + ", pool, engine",
		"node": o.ClusterLabel + ", instance", "target": o.ClusterLabel + ", job, instance",

		"stoppedFor": o.StoppedFor, "failingFor": o.FailingFor, "strandedFor": o.StrandedFor, "ticketFor": o.TicketFor, "trendFor": o.TrendFor,
		"bridge": o.Bridge, "replacement": o.Replacement, "newFor": o.NewFor,
		"pageShare": strconv.FormatFloat(o.PageShare, 'f', -1, 64), "pagePercent": percent(o.PageShare),
		"local": o.LocalURL(), "app": o.App, "port": o.Port,
		"runbooks": o.Runbooks(), "grafana": strings.TrimSuffix(o.GrafanaURL, "/"),

		"up": "up", "expected": anyOf(model.ExpectedReasons...),
	}
	for name, number := range numbers {
		words[name], words[name+"Percent"] = fmt.Sprintf("%.4g", number), percent(number)
	}
	return words
}

// Query expands a query in one pass, so that an option's text is never taken for a word or a series.
// matchersOf gives each series the matchers that go before its own. Query panics on an unknown series, which no option can cause.
func (e Expander) Query(query string, matchersOf func(Series) []string) string {
	return token.ReplaceAllStringFunc(query, func(found string) string {
		parts := token.FindStringSubmatch(found)
		name, own := e.text(parts[1]), e.text(parts[2])
		series, known := e.series[name]
		if !known && strings.HasPrefix(found, "$") {
			return e.text(found)
		}
		if !known {
			panic("alerts: " + name + " is neither declared nor recorded")
		}
		series.Scope = parts[3]
		matchers := slices.DeleteFunc(append(matchersOf(series), own), func(m string) bool { return m == "" })
		if len(matchers) == 0 {
			return name
		}
		return name + "{" + strings.Join(matchers, ", ") + "}"
	})
}

// text expands only the words, for prose and templates. It leaves alone those that it does not know, such as a template's variables.
func (e Expander) text(text string) string {
	return word.ReplaceAllStringFunc(text, func(found string) string {
		if meaning, known := e.words[found[1:]]; known {
			return meaning
		}
		return found
	})
}

func (e Expander) expand(rule *Rule) {
	rule.Expr = e.Query(rule.Expr, func(s Series) []string { return []string{s.Selector} })
	book := &rule.Runbook
	for _, text := range []*string{&rule.For, &rule.KeepFiringFor, &rule.When, &rule.Help, &book.Meaning, &book.Harm, &book.Confirm, &book.Fix} {
		*text = e.text(*text)
	}
	for name, text := range rule.Annotations {
		rule.Annotations[name] = action.ReplaceAllStringFunc(e.text(text), tight.Replace)
	}
}

// Templates are most of the rules, which must fit what `kubectl apply` takes. So their actions lose the spaces that mean nothing.
var (
	action = regexp.MustCompile(`\{\{.*?\}\}`)
	tight  = strings.NewReplacer("{{ ", "{{", " }}", "}}", " | ", "|", " := ", ":=", ", ", ",", " on (", " on(", " by (", " by(")
)

// anyOf returns a regular expression for a matcher.
func anyOf[T ~string](values ...T) string {
	var names []string
	for _, value := range values {
		names = append(names, string(value))
	}
	return strings.Join(names, "|")
}

// smaller selects the smaller of two values, where both are known.
func smaller(a, b string) string { return fmt.Sprintf("(%[1]s < %[2]s or %[2]s and %[1]s)", a, b) }

func percent(share float64) string { return fmt.Sprintf("%.4g%%", 100*share) }

// Labelled returns expr with one more label.
func Labelled[T ~string](expr, label string, value T) string {
	return fmt.Sprintf(`label_replace(%s, %q, %q, "", "")`, expr, label, value)
}
