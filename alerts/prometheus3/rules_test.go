package prometheus3

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/model"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/alerts/alertstest"
)

func TestRules(t *testing.T) {
	for _, test := range alertstest.All(t) {
		t.Run(test.Name, func(t *testing.T) {
			t.Parallel()
			run(t, alerts.Defaults(), test)
		})
	}
}

// TestOptions has one incident in three clusters, of which the selector leaves out the last.
func TestOptions(t *testing.T) {
	o := alerts.Defaults()
	o.Selector, o.ClusterLabel, o.Labels, o.GrafanaURL = `job="kvscope", site!~"lab|100%"`, "site", map[string]string{"team": "llm"}, "https://grafana.example/"
	must(t, o.Validate())
	scenarios := alertstest.Scenarios()
	test := scenarios[slices.IndexFunc(scenarios, func(test alertstest.Test) bool { return test.Name == "the router forwards nothing" })]
	var input []alertstest.Series
	for _, site := range []string{"east", "west", "lab"} {
		for _, series := range test.Input {
			input = append(input, alertstest.Series{Series: strings.Replace(series.Series, "{", `{site="`+site+`",`, 1), Values: series.Values})
		}
	}
	s := newServer(t, o, input, time.Duration(test.Interval))
	for at := time.Duration(0); at <= 5*time.Minute; at += time.Duration(test.Every) {
		for _, group := range s.groups {
			s.evaluate(group, at)
		}
	}
	var links []string
	for _, alert := range s.firing()["KVTransferStopped"] {
		links = append(links, alert.Annotations["dashboard_url"])
		if alert.Labels["team"] != "llm" || !strings.Contains(alert.Annotations["description"], "Seen on d0 (node-d0) d1 (node-d1).") {
			t.Errorf("the page is %+v", alert)
		}
	}
	slices.Sort(links)
	const link = "https://grafana.example/d/kvscope-fleet?from=-2400000&to=now&var-cluster="
	if diff := cmp.Diff([]string{link + "east&var-pool=qwen", link + "west&var-pool=qwen"}, links); diff != "" {
		t.Errorf("the pages' links (-want +got):\n%s", diff)
	}
}

// run does what `promtool test rules` does, and also reads every annotation.
func run(t *testing.T, o alerts.Options, test alertstest.Test) {
	s := newServer(t, o, test.Input, time.Duration(test.Interval))
	var end model.Duration
	for _, check := range test.Queries {
		end = max(end, check.At)
	}
	for _, check := range test.Alerts {
		end = max(end, check.At)
	}
	for at := model.Duration(0); at <= end; at += test.Every {
		for _, group := range s.groups {
			s.evaluate(group, time.Duration(at))
		}
		s.checkAlerts(test, at)
	}
	for _, check := range test.Queries {
		s.checkQuery(check)
	}
}

var brokenText = regexp.MustCompile(`<error|<no value>|%!|\$[a-z]|NaN`)

func (s *server) checkAlerts(test alertstest.Test, at model.Duration) {
	firing := s.firing()
	for name, all := range firing {
		for _, alert := range all {
			for annotation, text := range alert.Annotations {
				if brokenText.MatchString(text) {
					s.Fatalf("at %s the %s of %s is:\n%s", at, annotation, name, text)
				}
			}
		}
	}
	for _, check := range test.Alerts {
		if check.At != at {
			continue
		}
		if diff := cmp.Diff(check.Want, firing[check.Name]); diff != "" {
			s.Errorf("%s at %s (-want +got):\n%s", check.Name, at, diff)
		}
	}
	for _, want := range test.Fires {
		if alertstest.Minute(want.By) != at {
			continue
		}
		for _, alert := range firing[want.Alert] {
			text := alert.Annotations["description"]
			if slices.ContainsFunc(want.Says, func(part string) bool { return !strings.Contains(text, part) }) {
				s.Errorf("at %s %s should say %q:\n%s", at, want.Alert, want.Says, text)
			}
			if slices.ContainsFunc(want.Omits, func(part string) bool { return strings.Contains(text, part) }) {
				s.Errorf("at %s %s should not say %q:\n%s", at, want.Alert, want.Omits, text)
			}
		}
	}
}

func (s *server) checkQuery(check alertstest.QueryCheck) {
	result, err := s.query(s.Context(), check.Expr, time.Unix(0, 0).Add(time.Duration(check.At)))
	must(s, err)
	want, got := map[string]float64{}, map[string]float64{}
	for _, sample := range check.Want {
		name, err := promQL.ParseMetric(sample.Labels)
		must(s, err)
		want[name.String()] = sample.Value
	}
	for _, sample := range result {
		got[sample.Metric.String()] = sample.F
	}
	if !cmp.Equal(want, got) {
		s.Errorf("%s at %s is %v, want %v", check.Expr, check.At, got, want)
	}
}
