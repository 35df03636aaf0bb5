package alerts

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	prom "github.com/prometheus/common/model"
)

// Options fit the rules to a site. Text is copied into the rules as it is, so
// the generator of a chart can skip Validate and pass its own placeholders.
type Options struct {
	// Selector has matchers on the labels of kvscope's targets, without braces.
	Selector string
	// ClusterLabel keeps pools of one name apart. Series need not have it.
	ClusterLabel string
	// Labels are added to every alert.
	Labels map[string]string
	// Scheme and Port are those that kvscope serves on, and App is the app.kubernetes.io/name of its pods.
	Scheme, Port, App string
	// RunbookURL may be empty, which leads to the runbooks of the kvscope that an alert's command opens.
	RunbookURL string
	// GrafanaURL may be empty, which leaves the links to dashboards as paths.
	GrafanaURL string
	// PageShare is how much of a pool a fault must harm to page.
	PageShare float64
	// TestPage adds an alert that always pages.
	TestPage bool

	// These are in Prometheus's syntax; Durations describes them.
	StoppedFor, FailingFor, StrandedFor, TicketFor, TrendFor string
	Bridge, Replacement, NewFor                              string

	// Name, Namespace and ResourceLabels are the PrometheusRule's metadata.
	Name, Namespace string
	ResourceLabels  map[string]string
}

// Defaults returns the options of the committed rules.
func Defaults() Options {
	return Options{
		ClusterLabel: "cluster", Labels: map[string]string{}, PageShare: 0.1,
		Scheme: "http", Port: LocalPort, App: "kvscope",
		StoppedFor: "30s", FailingFor: "45s", StrandedFor: "3m", TicketFor: "2m", TrendFor: "15m",
		Bridge: "5m", Replacement: "30m", NewFor: "2h",
		Name: "kvscope", ResourceLabels: map[string]string{},
	}
}

// Runbooks returns where the links to runbooks lead.
func (o Options) Runbooks() string { return cmp.Or(o.RunbookURL, o.LocalURL()+"/runbooks") }

// Duration is one of the durations of an Options.
type Duration struct {
	Name, Help string
	Value      *string
}

// Durations lists o's durations, for flags and the manual.
func (o *Options) Durations() []Duration {
	return []Duration{
		{"for.stopped", "How long a loss must be shown to page. At least the scrape interval, so that both sides have been scraped again.", &o.StoppedFor},
		{"for.failing", "How long failures or suspect answers must last to page.", &o.FailingFor},
		{"for.stranded", "How long a cache must be pinned by stranded blocks to page. Longer than the others, so that their cause pages first.", &o.StrandedFor},
		{"for.ticket", "How long a finding or a mismatch must last to warn.", &o.TicketFor},
		{"for.trend", "How long a comparison, a suspicion or an open ledger must last to warn.", &o.TrendFor},
		{"hold.restart", "How long an alert outlasts its finding, to bridge a restart.", &o.Bridge},
		{"hold.replacement", "How long a page waits for a replaced engine to load its model.", &o.Replacement},
		{"new-engine-age", "How long after its start an engine is compared with its siblings and its predecessors.", &o.NewFor},
	}
}

const (
	labelName = `[a-zA-Z_]\w*`
	matcher   = `\s*(` + labelName + `)\s*(=~|!~|!=|=)\s*("(?:[^"\\\n]|\\.)*")\s*`
)

var (
	validLabel    = regexp.MustCompile(`^` + labelName + `$`)
	oneMatcher    = regexp.MustCompile(matcher)
	validSelector = regexp.MustCompile(`^` + matcher + `(,` + matcher + `)*$`)
	validName     = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$`)
	// ownLabels are those that the rules set or group by.
	ownLabels = []string{"alertname", "alertstate", "severity", "pool", "engine", "job", "instance", "kind", "cause", "side"}
)

// Validate returns what would make the rules fail to load, or silently match nothing.
func (o Options) Validate() error {
	problems := []error{checkSelector(o.Selector), checkLabel(o.ClusterLabel), checkURL("runbook", o.Runbooks())}
	fail := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	if o.GrafanaURL != "" {
		problems = append(problems, checkURL("Grafana", o.GrafanaURL))
	}
	port, err := strconv.ParseUint(o.Port, 10, 16)
	if err != nil || port == 0 {
		fail("the port is %q: want a number from 1 to 65535", o.Port)
	}
	if !validName.MatchString(o.App) {
		fail("Kubernetes would refuse the label %q", o.App)
	}
	for name, value := range o.Labels {
		problems = append(problems, checkLabel(name))
		if name == o.ClusterLabel {
			fail("the label %s would overwrite the cluster of each alert: set it in external_labels", name)
		}
		if strings.Contains(value, "{{") {
			fail("the label %s has a template: a label that changes makes a new alert", name)
		}
	}
	for _, d := range o.Durations() {
		if value, err := prom.ParseDuration(*d.Value); err != nil || value == 0 {
			fail("%s is %q: want a duration above zero, such as 90s or 5m", d.Name, *d.Value)
		}
	}
	if !(o.PageShare > 0 && o.PageShare <= 1) {
		fail("the share that pages is %v: want more than 0, and at most 1", o.PageShare)
	}
	if !validName.MatchString(o.Name) || o.Namespace != "" && !validName.MatchString(o.Namespace) {
		fail("Kubernetes would refuse the name %q in the namespace %q", o.Name, o.Namespace)
	}
	return errors.Join(problems...)
}

func checkLabel(name string) error {
	switch {
	case !validLabel.MatchString(name), strings.HasPrefix(name, "__"):
		return fmt.Errorf("%q is no label name", name)
	case slices.Contains(ownLabels, name):
		return fmt.Errorf("the rules use the label %s themselves", name)
	}
	return nil
}

func checkSelector(selector string) error {
	if selector != "" && !validSelector.MatchString(selector) {
		return fmt.Errorf(`the selector %s is not of the form job="kvscope", region=~"eu.*"`, selector)
	}
	for _, match := range oneMatcher.FindAllStringSubmatch(selector, -1) {
		name, operator := match[1], match[2]
		value, err := strconv.Unquote(match[3])
		if err == nil && strings.HasSuffix(operator, "~") {
			_, err = regexp.Compile(value)
		}
		if err != nil {
			return fmt.Errorf("the selector's value for %s: %w", name, err)
		}
		if name != "job" && name != "instance" && checkLabel(name) != nil {
			return fmt.Errorf("the selector must choose targets, and %s is no label of a target", name)
		}
	}
	return nil
}

func checkURL(what, address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(address, "#{} ") {
		return fmt.Errorf("the %s address %q is not an http or https URL without a fragment", what, address)
	}
	return nil
}
