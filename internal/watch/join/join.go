// Package join turns what the collectors saw into a snapshot. It is pure, so a
// live node and a recording of it give the same snapshots.
package join

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/model"
)

// DefaultPool is the pool of an engine that was given none. In a pod, its namespace comes first.
func DefaultPool(servedModel string) string { return cmp.Or(servedModel, "unknown") }

// Snapshot splits each server into its engines and applies the config to them.
func Snapshot(at time.Time, node model.Node, servers []model.Server, cfg *config.Config) model.Snapshot {
	snapshot := model.Snapshot{Time: at, Node: node, Engines: make([]model.Engine, 0, len(servers))}
	for _, server := range servers {
		page := server.Metrics.Value
		if len(page) == 0 {
			page = expectedPage(server.Settings)
		}
		for i, metrics := range page {
			engine := model.Engine{
				Identity: server.Identity,
				Model:    metrics.Model,
				Metrics:  model.Reading[model.Metrics]{Value: metrics, Time: server.Metrics.Time, Failure: server.Metrics.Failure},
			}
			engine.Name += suffix(metrics, page, server.Settings)
			engine.State = distinct(stateOf(server.State, metrics.Rank, len(page) > 1))
			engine.Trace, engine.PeerOf = traceOf(server, page, i), peersByAgent(engine.State.Value)
			engine.Sockets, engine.Host = server.Sockets, server.Host
			engine.Extra, engine.Costs = server.Extra, server.Costs
			engine.Log = logOf(server.Log, page, i)
			engine.Settings = completed(server.Settings, engine.State.Value)
			if engine.Settings.ServesAlone() && !metrics.NIXLCounted() {
				engine.Metrics.Value.NIXL = false // the Rust front end serves those series for every engine
			}
			engine.Network, engine.Links = linksOf(&engine, server.Network, node, len(page) > 1)
			if !configure(&engine, server.Name, model.Access{}, cfg).Ignore {
				snapshot.Engines = append(snapshot.Engines, engine)
			}
		}
	}
	snapshot.Engines = Distinct(snapshot.Engines)
	return snapshot
}

// Distinct sorts engines by name. Of those that clash the first stays: two would corrupt /metrics.
func Distinct(engines []model.Engine) []model.Engine {
	slices.SortStableFunc(engines, func(a, b model.Engine) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(engines, func(a, b model.Engine) bool { return a.Name == b.Name })
}

// Access returns whether and where a server is to be read, before anything has been.
// annotated is what its pod asks for.
func Access(server model.Identity, annotated model.Access, cfg *config.Config) model.Access {
	return configure(&model.Engine{Identity: server}, server.Name, annotated, cfg)
}

// configure gives an engine its model, role, pool and policy.
func configure(engine *model.Engine, server string, annotated model.Access, cfg *config.Config) model.Access {
	if engine.Settings != nil {
		engine.Model = cmp.Or(engine.Model, engine.Settings.Model)
	}
	pool := DefaultPool(engine.Model)
	if pod := engine.Pod; pod != nil {
		engine.Role, pool = cmp.Or(engine.Role, roleOfPod(engine)), cmp.Or(pod.Pool, path.Join(pod.Namespace, pool))
	}
	engine.Pool = cmp.Or(engine.Pool, pool)
	return cfg.Apply(engine, server, annotated)
}

// roleOfPod takes the label decode only from an engine that shows a connector: llm-d and Dynamo also give it to one that serves alone.
func roleOfPod(engine *model.Engine) model.Role {
	if pod := engine.Pod; !pod.RoleIsLabel || pod.Role != model.RoleDecode || engine.Settings.HandsOver() || engine.ProvesConnector() {
		return pod.Role
	}
	return ""
}

// expectedPage names a server's engines before it has served a page, so that
// they keep their names, and their findings, while a model loads.
func expectedPage(settings *model.Settings) model.Page {
	if settings == nil || len(settings.DataParallelRanks) == 0 {
		return model.Page{{Rank: "0"}}
	}
	var page model.Page
	for _, rank := range settings.DataParallelRanks {
		page = append(page, model.Metrics{Rank: strconv.Itoa(rank)})
	}
	return page
}

func suffix(metrics model.Metrics, page model.Page, settings *model.Settings) string {
	var suffix string
	if metrics.Replica != "" {
		suffix = "/" + metrics.Replica
	}
	otherRank := func(other model.Metrics) bool { return other.Replica == metrics.Replica && other.Rank != "0" }
	if slices.ContainsFunc(page, otherRank) || settings != nil && len(settings.DataParallelRanks) > 0 {
		suffix += "/dp" + metrics.Rank
	}
	return suffix
}
