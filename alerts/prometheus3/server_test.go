package prometheus3

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/common/promslog"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/rules"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/teststorage"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/alerts/alertstest"
)

// The default parser refuses experimental functions and syntax.
var promQL = parser.NewParser(parser.Options{})

// server is Prometheus's storage, engine and rule groups, on a clock that the test moves.
type server struct {
	testing.TB
	db     storage.Appendable
	groups []*rules.Group
	query  rules.QueryFunc
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newServer(t testing.TB, o alerts.Options, input []alertstest.Series, step time.Duration, tuning ...teststorage.Option) *server {
	db := teststorage.New(t, tuning...)
	for _, series := range input {
		name, values, err := promQL.ParseSeriesDesc(series.Series + " " + series.Values)
		must(t, err)
		appender := db.Appender(t.Context())
		var ref storage.SeriesRef
		for i, value := range values {
			if !value.Omitted {
				ref, err = appender.Append(ref, name, int64(i)*step.Milliseconds(), value.Value)
				must(t, err)
			}
		}
		must(t, appender.Commit())
	}

	files, err := alerts.Files(o)
	must(t, err)
	path := filepath.Join(t.TempDir(), alerts.RulesFile)
	must(t, os.WriteFile(path, files[alerts.RulesFile], 0o644))
	engine := promql.NewEngine(promql.EngineOpts{MaxSamples: 50_000_000, Timeout: time.Minute, Parser: promQL})
	s := &server{TB: t, db: db, query: rules.EngineQueryFunc(engine, db)}
	manager := rules.NewManager(&rules.ManagerOptions{
		QueryFunc: s.query, AppendableV2: db, Context: t.Context(), ExternalURL: &url.URL{}, Parser: promQL,
		NotifyFunc: func(context.Context, string, ...*rules.Alert) {}, Logger: promslog.NewNopLogger(),
	})
	loaded, errs := manager.LoadGroups(step, labels.EmptyLabels(), "", nil, false, path)
	if errs != nil {
		t.Fatal(errs)
	}
	for _, group := range alerts.Groups(o) {
		s.groups = append(s.groups, loaded[rules.GroupKey(path, group.Name)])
	}
	for _, rule := range s.alertingRules() {
		rule.SetRestored(true) // or it writes no ALERTS
	}
	return s
}

func (s *server) alertingRules() (all []*rules.AlertingRule) {
	for _, group := range s.groups {
		all = append(all, group.AlertingRules()...)
	}
	return all
}

func (s *server) evaluate(group *rules.Group, at time.Duration) {
	group.Eval(s.Context(), time.Unix(0, 0).Add(at))
	for _, rule := range group.Rules() {
		if err := rule.LastError(); err != nil {
			s.Fatalf("%s at %s: %v", rule.Name(), at, err)
		}
	}
}

// firing returns the alerts by name.
func (s *server) firing() map[string][]alertstest.Alert {
	all := map[string][]alertstest.Alert{}
	for _, rule := range s.alertingRules() {
		for _, alert := range rule.ActiveAlerts() {
			if alert.State == rules.StateFiring {
				own := labels.NewBuilder(alert.Labels).Del(labels.AlertName).Labels()
				all[rule.Name()] = append(all[rule.Name()], alertstest.Alert{Labels: own.Map(), Annotations: alert.Annotations.Map()})
			}
		}
	}
	return all
}
