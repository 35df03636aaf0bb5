package main

import (
	"encoding/json"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/alerts"
	"github.com/kvscope/kvscope/dashboards"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
)

// linkFollower checks that links lead to something that a kvscope serves.
type linkFollower struct {
	*server
	// bodies are by path.
	bodies map[string]string
}

// follow takes a link on the page at the path from, and returns the path that it leads to.
func (f linkFollower) follow(from, link string) (path string) {
	f.t.Helper()
	base, err := url.Parse(alerts.Defaults().LocalURL() + from)
	must(f.t, err)
	target, err := base.Parse(link)
	must(f.t, err)
	if target.Host != base.Host {
		f.t.Errorf("%s leads away from kvscope", link)
		return ""
	}
	if _, fetched := f.bodies[target.Path]; !fetched {
		f.bodies[target.Path] = f.get(target.Path)
	}
	if target.Fragment != "" && !strings.Contains(f.bodies[target.Path], ` id="`+target.Fragment+`"`) {
		f.t.Errorf("%s has no anchor %s", target.Path, target.Fragment)
	}
	return target.Path
}

func TestEveryLinkInEveryAlertLeadsSomewhere(t *testing.T) {
	t.Parallel()
	s := serve(t, discovertest.NewNode(t), "")
	defer s.stop()
	follower, o := linkFollower{s, map[string]string{}}, alerts.Defaults()
	o.GrafanaURL, o.TestPage = "https://grafana.example", true

	boards, err := dashboards.Files(o)
	must(t, err)
	variables := map[string][]string{}
	for _, text := range boards {
		var board struct {
			UID        string
			Templating struct{ List []struct{ Name string } }
		}
		must(t, json.Unmarshal(text, &board))
		for _, variable := range board.Templating.List {
			variables[board.UID] = append(variables[board.UID], variable.Name)
		}
	}

	links := regexp.MustCompile(`https?://[^\s'"` + "`" + `]+`)
	for _, group := range alerts.Groups(o) {
		for _, rule := range group.Rules {
			if rule.Alert == "" {
				continue
			}
			found := links.FindAllString(rule.Annotations["runbook_url"]+" "+rule.Annotations["summary"]+" "+rule.Annotations["description"], -1)
			if len(found) < 2 || !strings.Contains(rule.Annotations["description"], "port-forward") {
				t.Errorf("%s lacks its runbook, its status page or its command: %q", rule.Alert, found)
			}
			for _, link := range found {
				for _, kind := range model.Kinds {
					follower.follow("/", strings.ReplaceAll(link, "{{.Labels.kind}}", string(kind)))
				}
			}
			uid, _, _ := strings.Cut(strings.TrimPrefix(rule.Annotations["dashboard_url"], o.GrafanaURL+"/d/"), "?")
			if !slices.Contains(variables[uid], "pool") || !slices.Contains(variables[uid], "cluster") {
				t.Errorf("%s links to the dashboard %q, which has the variables %q", rule.Alert, uid, variables[uid])
			}
		}
	}
}

func TestEveryLinkOnThePagesLeadsSomewhere(t *testing.T) {
	t.Parallel()
	log := write(t, t.TempDir()+"/vllm.log", "")
	config := write(t, t.TempDir()+"/kvscope.yml", `log_patterns: [{regex: "our own fault", kind: handshake_failed, cause: our_own}]`)
	s := serve(t, discovertest.NewNode(t), "--no-discover --interval 100ms --config.file %s --engine 127.0.0.1:%d,log=%s --engine 127.0.0.1:%d",
		config, idleEngines(t, 1), log, discovertest.Bind(t, anyPort).Port)
	defer s.stop()
	s.logs("Reading a source.*source=logs")
	appendTo(t, log, lateRead("Worker", "cmpl-late")+logLine("Worker", "our own fault"))
	s.exports(`kvscope_finding{cause="read_after_expiry"`)
	s.exports(`kvscope_finding{cause="our_own"`)

	follower, reached := linkFollower{s, map[string]string{}}, map[string]bool{}
	for _, page := range []string{"/", "/runbooks"} {
		for _, match := range regexp.MustCompile(`<a [^>]*href="([^"]*)"`).FindAllStringSubmatch(follower.bodies[follower.follow("/", page)], -1) {
			path := follower.follow(page, html.UnescapeString(match[1]))
			reached[regexp.MustCompile(`\d{8}T.*`).ReplaceAllString(path, "")] = true
		}
	}
	for _, path := range []string{"/", "/runbooks", "/metrics", "/api/v1/incidents/", "/api/v1/recent.tar.gz"} {
		if !reached[path] {
			t.Errorf("no link leads to %s, only to %v", path, reached)
		}
	}
}
