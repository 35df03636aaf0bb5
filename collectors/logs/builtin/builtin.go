// Package builtin gathers all the log rules that kvscope comes with: the engines', the
// catalogue's, and in files of their own those of Python, the transports and the routers.
package builtin

import (
	"sync"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/engine/engines"
)

// Rules knows every engine, since nothing says whose a pasted or recorded log is.
var Rules = sync.OnceValue(func() *rule.Table { return rule.NewTable(Sets()...) })

// Sets returns the sets from the special to the general, since the first rule that matches wins.
func Sets() []*rule.Set {
	sets := []*rule.Set{nixl, ucx, libfabric, mooncake, lmcache, tensorRT}
	for _, adapter := range engines.All {
		sets = append(sets, adapter.Log)
	}
	return append(sets, python, routers, catalogued())
}

// catalogued has the lines that simply name a cause. They are listed with that cause.
func catalogued() *rule.Set {
	set := &rule.Set{}
	for _, kind := range catalogue.Entries {
		for _, cause := range kind.Causes {
			for _, line := range cause.Lines {
				set.Rules = append(set.Rules, rule.Rule{Match: line, Kind: kind.Kind, Cause: cause.Cause})
			}
		}
	}
	return set
}
