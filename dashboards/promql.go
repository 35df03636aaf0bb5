package dashboards

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/internal/metrics"
	"github.com/kvscope/kvscope/internal/model"
)

// Queries are PromQL in which POOL, ENGINE, NODE and TARGET stand for the labels that
// identify one. Every series must be declared or recorded, and gets a matcher for each
// variable that applies to it. After a series, @pool or @cluster leaves out the narrower variables.

var (
	series = regexp.MustCompile(`\b((?:\w+:)?kvscope_[\w:]+|up)\b(?:\{([^}]*)\})?(@pool|@cluster)?`)
	// One pass expands both, so that an option's text is never taken for either.
	token = regexp.MustCompile(series.String() + `|\b(?:POOL|ENGINE|NODE|TARGET)\b`)
)

// site fits queries to the options.
type site struct {
	alerts.Options
	words map[string]string
	// declared and recorded give each series' labels, as far as the variables need them.
	declared, recorded map[string][]string
}

func newSite(o alerts.Options) site {
	s := site{Options: o, declared: map[string][]string{"up": nil}, recorded: map[string][]string{}}
	s.words = map[string]string{"POOL": "pool", "ENGINE": "pool, engine", "NODE": "instance", "TARGET": "job, instance"}
	for _, m := range metrics.All() {
		suffixes := []string{""}
		if m.Type == metrics.Histogram {
			suffixes = []string{"_bucket", "_sum", "_count"}
		}
		for _, suffix := range suffixes {
			s.declared[m.Name+suffix] = m.Labels
		}
	}
	levels := map[string][]string{"pool": {"pool"}, "engine": {"pool", "engine"}}
	for _, group := range alerts.Groups(o) {
		for _, rule := range group.Rules {
			// A rule without help is the rules' own business.
			if level, _, _ := strings.Cut(rule.Record, ":"); rule.Help != "" {
				s.recorded[rule.Record] = levels[level]
			}
		}
	}
	return s
}

// query panics on an unknown series, which no option can cause.
func (s site) query(expr string) string {
	return token.ReplaceAllStringFunc(expr, func(found string) string {
		if labels, isWord := s.words[found]; isWord {
			return s.ClusterLabel + ", " + labels
		}
		parts := series.FindStringSubmatch(found)
		name, own, reach := parts[1], parts[2], parts[3]
		matchers := []string{s.ClusterLabel + `=~"$cluster"`}
		labels, known := s.recorded[name]
		if !known {
			if labels, known = s.declared[name]; !known {
				panic("dashboards: " + name + " is neither declared nor recorded")
			}
			// The rules have applied it to what they record, and dropped its labels.
			matchers = append(matchers, s.Selector)
		}
		if slices.Contains(labels, "pool") && reach != "@cluster" {
			matchers = append(matchers, `pool=~"$pool"`)
		}
		if slices.Contains(labels, "engine") && reach == "" {
			matchers = append(matchers, `engine=~"$engine"`)
		}
		return name + "{" + strings.Join(slices.DeleteFunc(append(matchers, own), func(m string) bool { return m == "" }), ", ") + "}"
	})
}

func rate(counter string) string { return "rate(" + counter + "[$__rate_interval])" }

func sum(expr string) string { return "sum(" + expr + ")" }

func sumBy(labels, expr string) string { return "sum by (" + labels + ") (" + expr + ")" }

func maxBy(labels, expr string) string { return "max by (" + labels + ") (" + expr + ")" }

// ratio has no value where the divisor is zero.
func ratio(dividend, divisor string) string { return dividend + " / (" + divisor + " > 0)" }

// quantile drops the NaN of a time without observations.
func quantile(q float64, by, buckets string) string {
	return fmt.Sprintf("histogram_quantile(%v, %s) >= 0", q, sumBy(by, buckets))
}

// overRanks takes each engine's largest rank, since every rank has its own copy of a request.
func overRanks(gauge string) string { return maxBy("ENGINE", gauge) }

// lately counts five minutes of a counter whose series begins with its first events, which increase() would miss.
func lately(counter string) string {
	return "((" + counter + " unless last_over_time(" + counter + "[1h] offset 5m)) or increase(" + counter + "[5m]))"
}

func copyLabel(expr, to, from string) string {
	return fmt.Sprintf(`label_replace(%s, %q, "$1", %q, "(.*)")`, expr, to, from)
}

// ofSide keeps the series of prefills or of decodes.
func ofSide(side model.Role, expr string) string {
	return fmt.Sprintf(`(%s and on (ENGINE) %s{side=%q}@pool)`, expr, alerts.EngineSide, side)
}

// withPeerNames adds the label other: the name of the peer's engine, or else its id or address.
func withPeerNames(byPeer string) string {
	known := copyLabel(copyLabel(`group by (ENGINE, engine_id) (kvscope_engine_info{engine_id!=""}@pool)`, "peer", "engine_id"), "other", "engine")
	rest := copyLabel(`group by (POOL, peer) (kvscope_nixl_transfers_total or kvscope_log_failures_total)`, "other", "peer")
	return "(" + byPeer + ")\n* on (POOL, peer) group_left (other) (\n  topk by (POOL, peer) (1, " + known + ")\n  or on (POOL, peer) " + rest + "\n)"
}

// wholePool makes all of expr's series ignore the engine variable.
func wholePool(expr string) string {
	return series.ReplaceAllStringFunc(expr, func(found string) string {
		if strings.Contains(found, "@") {
			return found
		}
		return found + "@pool"
	})
}

// unexpected matches the reasons for which a source should not be down.
func unexpected() string {
	var reasons []string
	for _, reason := range model.ExpectedReasons {
		reasons = append(reasons, string(reason))
	}
	return `reason!~"` + strings.Join(reasons, "|") + `"`
}
