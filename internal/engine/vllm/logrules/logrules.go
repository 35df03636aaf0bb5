// Package logrules describes vLLM's log: the form of its lines, its wordings, and its code as tracebacks show it.
package logrules

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
)

// New returns the rules. isCache tells a connector that keeps KV for its own engine from one that hands it to another.
func New(isCache func(connector string) bool) *rule.Set {
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/factory.py#L63
	created := rule.Rule{
		Match: `Creating v1 connector with name: (?P<connector>\w{1,100})`, Level: unwrap.Info, Role: rule.Fact, About: "the connector $connector",
		Read: func(m *rule.Match, f *rule.Failure, known *rule.Memory) rule.Verdict {
			if !isCache(m.Group("connector")) {
				return notePeerConnector(m, f, known)
			}
			rule.StateOf[connectors](known).cache.Put(m.Line.Source.Origin, true)
			return rule.Noted
		},
	}
	return &rule.Set{
		Format: format, Sites: sites, Regions: regions,
		Rules: slices.Concat(tracebacks, overMooncake, overMoRI, failures, healthy, []rule.Rule{created}),
		// LMCache has a folder named vllm too, so it comes first.
		Packages: []string{"/lmcache/integration/", "/vllm/"},
	}
}

var format = unwrap.Format{
	// The logger repeats its prefix on each line of a record.
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/logger.py#L22
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/logging_utils/formatter.py#L10
	Loggers: []unwrap.Logger{{
		Prefix:   regexp.MustCompile(`^` + unwrap.LevelPattern + ` +(?P<clock>\d\d-\d\d ` + unwrap.ClockPattern + `) \[?(?P<site>[^\[\]\s]*)\]`),
		Landmark: unwrap.LevelPattern + ` +\d\d-\d\d \d\d:`,
	}},
	Titles:    []func(string) (bool, bool, string){readTitle},
	TitleKeys: []string{"vllm_process_name"},
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/entrypoints/serve/utils/request_logger.py#L64
	Echoes: []string{"Received request", "Generated response"},
	// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/executor/multiproc_executor.py#L435
	Relays: []string{`failed with error '`},
}

// rankedTitle is the title of a data-parallel engine or worker. Those of one server share its log, and one can fail alone.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/v1/engine/core.py#L1285
var rankedTitle = regexp.MustCompile(`_DP(\d{1,4})(?:[_ ]|$)`)

// readTitle reads the name in the tag that each process puts before all its lines.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/utils/system_utils.py#L201
func readTitle(title string) (frontEnd, engine bool, rank string) {
	frontEnd = strings.HasPrefix(strings.ToLower(title), "apiserver")
	engine = !frontEnd && (strings.Contains(title, "EngineCore") || strings.Contains(title, "Worker"))
	return frontEnd, engine, rankIn(rankedTitle, title)
}

func rankIn(form *regexp.Regexp, name string) string {
	if found := form.FindStringSubmatch(name); found != nil {
		return strings.Clone(found[1])
	}
	return ""
}

// connectors says, by origin, which sorts of connector an engine has made.
type connectors struct{ cache, peer rule.Recent[string, bool] }

func notePeerConnector(m *rule.Match, _ *rule.Failure, known *rule.Memory) rule.Verdict {
	rule.StateOf[connectors](known).peer.Put(m.Line.Source.Origin, true)
	return rule.Noted
}

// readLoadFailure blames no transfer on an engine that has only caches, since the scheduler says the same when one cannot be read.
func readLoadFailure(m *rule.Match, _ *rule.Failure, known *rule.Memory) rule.Verdict {
	if has, origin := rule.StateOf[connectors](known), m.Line.Source.Origin; has.cache.Get(origin) && !has.peer.Get(origin) {
		return rule.Unjudged
	}
	return rule.Failed
}
