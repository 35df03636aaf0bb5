package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/dashboards"
	"github.com/kvscope/kvscope/internal/config"
)

// generators each return files by their path inside the folder.
var generators = []func(alerts.Options) (map[string][]byte, error){alerts.Files, dashboards.Files}

// share is a flag that takes 0.2 or 20%, as the config file does.
type share float64

func (s *share) String() string { return fmt.Sprint(float64(*s)) }

func (s *share) Set(text string) error {
	n, err := config.ParseShare(text)
	*s = share(n)
	return err
}

func generateCommand(cmd *kingpin.CmdClause) command {
	o := alerts.Defaults()
	folder := cmd.Arg("folder", "Where to write. It is made if need be, and files of the same names are replaced.").Default(".").String()
	text := func(name, help string, value *string) {
		flag := cmd.Flag(name, help)
		if *value != "" {
			flag.Default(*value)
		}
		flag.StringVar(value)
	}
	text("selector", `Matchers that choose kvscope's targets, such as job="kvscope".`, &o.Selector)
	text("cluster-label", "The label that keeps clusters apart, if one Prometheus sees several.", &o.ClusterLabel)
	cmd.Flag("label", "A label for every alert. Repeatable.").PlaceHolder("NAME=VALUE").StringMapVar(&o.Labels)
	text("runbook-url", "Where a kvscope's /runbooks, or docs/runbooks.md, is served. The default is the kvscope that an alert's command opens.", &o.RunbookURL)
	text("web.port", "The port that kvscope listens on, for that command.", &o.Port)
	cmd.Flag("web.scheme", "Whether kvscope serves http or https.").Default(o.Scheme).EnumVar(&o.Scheme, "http", "https")
	text("app-name", "The app.kubernetes.io/name of kvscope's pods, for that command.", &o.App)
	text("grafana-url", "Grafana's address. Without it, links to dashboards are only paths.", &o.GrafanaURL)
	cmd.Flag("page-share", "The share of a pool that a fault must harm to page.").Default(fmt.Sprint(o.PageShare)).SetValue((*share)(&o.PageShare))
	cmd.Flag("test-page", "Add the alert KVScopeTestPage, which pages for as long as it is loaded.").BoolVar(&o.TestPage)
	for _, d := range o.Durations() {
		text(d.Name, d.Help, d.Value)
	}
	text("resource.name", "The PrometheusRule's name.", &o.Name)
	text("resource.namespace", "Its namespace.", &o.Namespace)
	cmd.Flag("resource.label", "A label for it, to match Prometheus's ruleSelector. Repeatable.").PlaceHolder("NAME=VALUE").StringMapVar(&o.ResourceLabels)

	return func(_ context.Context, c console) error {
		if err := o.Validate(); err != nil {
			return err
		}
		files := map[string][]byte{}
		for _, generate := range generators {
			more, err := generate(o)
			if err != nil {
				return err
			}
			maps.Copy(files, more)
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			path := filepath.Join(*folder, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				return err
			}
			if err := os.WriteFile(path, files[name], 0o644); err != nil {
				return err
			}
			fmt.Fprintln(c.out, path)
		}
		return nil
	}
}
