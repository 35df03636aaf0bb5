package recording

import (
	"errors"
	"time"

	"github.com/prometheus/common/version"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
)

// origin is all that a server's engine.json, cmdline and environ follow from. They are made again only when it changes.
type origin struct {
	config       *config.Config
	command      *engine.Command
	pod          *model.Pod
	version, job string
	// answers stands for the model's name and the connector, which come with its metrics.
	answers bool
}

// Round saves all that was read in a round. cfg is the config in force.
func (w *Writer) Round(round watch.Round, cfg *config.Config) error {
	err := w.Node(round.Node, round.Time)
	if cfg != w.config {
		w.config = cfg
		err = errors.Join(err, w.writeJSON(manifestFile, w.manifest()))
	}
	before := w.present
	w.present = make(map[string]origin, len(round.Servers))
	for _, server := range round.Servers {
		now := origin{cfg, server.Process.Command, server.Pod, server.Version, server.Job, server.Metrics.Up()}
		w.present[server.Name] = now
		if now != before[server.Name] {
			err = errors.Join(err, w.identity(server, cfg))
		}
		err = errors.Join(err, w.State(server.Name, server.State), w.Log(server.Name, server.Log), w.Readings(server.Server, round.Time))
		if len(server.Scrape) > 0 {
			err = errors.Join(err, w.Scrape(server.Name, server.Metrics.Time, server.Scrape))
		}
		if why := server.Metrics.Failure; why != nil {
			err = errors.Join(err, w.failedScrape(server.Name, round.Time, why))
		}
	}
	for name := range before {
		if _, stays := w.present[name]; !stays {
			err = errors.Join(err, w.Left(name, round.Time))
		}
	}
	return err
}

func (w *Writer) manifest() manifest {
	m := manifest{Format: formatVersion, Kvscope: version.Version, Node: w.NodeName}
	if w.config != nil {
		m.Config = w.config.Text()
	}
	return m
}

func (w *Writer) identity(server watch.Server, cfg *config.Config) error {
	var argv, environ []string
	if command := server.Process.Command; command != nil {
		argv, environ = command.Argv, command.Environ
	}
	return w.Server(configured(server.Server, cfg), argv, environ)
}

// configured adds the role and pool that the config file gives all of a server's engines.
// Its rules may go by a pod's labels, which a recording lacks.
func configured(server model.Server, cfg *config.Config) model.Identity {
	engines := join.Snapshot(time.Time{}, model.Node{}, []model.Server{server}, cfg).Engines
	if len(engines) == 0 {
		return server.Identity
	}
	identity, first := server.Identity, engines[0]
	for _, engine := range engines {
		if engine.Role != first.Role || engine.Pool != first.Pool {
			return identity
		}
	}
	identity.Role = first.Role
	if first.Pool != join.DefaultPool(first.Model) {
		identity.Pool = first.Pool
	}
	return identity
}
