package join

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
)

func TestConfigWinsOverAPod(t *testing.T) {
	labelled := model.Pod{Namespace: "llm", Labels: map[string]string{"app": "qwen", "tier": "a"}}
	annotated := labelled
	annotated.Role, annotated.Pool, annotated.Thresholds = model.RolePrefill, "blue", model.ThresholdChanges{"min_requests": 20}
	const sets = "role: decode, pool: red, thresholds: {min_requests: 30}"
	for _, test := range []struct {
		pod          *model.Pod
		config, want string
	}{
		{&labelled, "", " llm/qwen 8"},
		{&annotated, "thresholds: {min_requests: 10}", "prefill blue 20"},
		{&annotated, "engines: [{match: {namespace: 'l*', labels: 'app=qwen,tier in (a,b)'}, " + sets + "}]", "decode red 30"},
		{&annotated, "engines: [{match: {labels: {app: qwen}}, " + sets + "}]", "decode red 30"},
		{&annotated, "engines: [{match: {namespace: llm, labels: app!=qwen}, " + sets + "}]", "prefill blue 20"},
		{&model.Pod{Namespace: "llm"}, "engines: [{match: {labels: '!app'}, " + sets + "}]", " llm/qwen 8"},
		{nil, "engines: [{match: {namespace: '*'}, " + sets + "}]", " qwen 8"},
		{&model.Pod{Namespace: "llm", Thresholds: model.ThresholdChanges{"min_requests": -1}}, "", " llm/qwen 8"},
		{&labelled, "engines: [{match: {model: qwen}, ignore: true}]", ""},
		{&labelled, "engines: [{match: {name: '*'}, ignore: true}, {match: {labels: app}, ignore: false}]", " llm/qwen 8"},
		{&labelled, "engines: [{match: {labels: 'a b'}}]", "expected a label selector"},
		{&labelled, "engines: [{match: {labels: {}}}]", "expected a label selector"},
		{&labelled, "engines: [{match: {name: a}, port: 70000}]", "from 1 to 65535"},
		{&labelled, "engines: [{match: {name: a}, scheme: ftp}]", "expected http or https"},
		{&labelled, "engines: [{match: {name: a}, ignore: maybe}]", "expected true or false"},
	} {
		cfg, err := config.Parse([]byte(test.config))
		if err != nil {
			if test.want == "" || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%s: got %v, want %q", test.config, err, test.want)
			}
			continue
		}
		in := server("llm/pod", nil, model.Metrics{Model: "qwen", Rank: "0"})
		in.Pod = test.pod
		var got string
		for _, e := range Snapshot(now, model.Node{}, []model.Server{in}, cfg).Engines {
			got = fmt.Sprint(e.Role, " ", e.Pool, " ", e.Policy.Thresholds.MinRequests)
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.config, got, test.want)
		}
	}
}
