package detect

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// settleFor outlasts a shutdown, in which the side channel closes just before the HTTP port.
const settleFor = 3 * time.Second

// process is one start of a launcher. A later one may get the same PID.
type process struct {
	pid   int
	start uint64
}

func (e *engine) launcher() process { return process{e.Sockets.Value.PID, e.Sockets.Value.Start} }

// sideChannel follows an engine's handshake listener in its socket table.
type sideChannel struct {
	owner process
	// seen is nil where the table does not tell.
	seen *model.SideChannel
	// bound is where this process listens or last listened.
	bound       netip.AddrPort
	listenedAt  time.Time
	missingFrom time.Time
	// death is the evidence that the listener has died; mended is set as that ends.
	death  string
	mended bool
	// clash says who else has or wants the port, since clashFrom.
	clash     string
	clashFrom time.Time
}

func (e *engine) setup() model.Setup {
	if e.Settings == nil {
		return model.Setup{}
	}
	return e.Settings.Setup
}

func (e *engine) dataParallelRank() int {
	rank, _ := strconv.Atoi(e.Metrics.Value.Rank)
	return rank
}

func (e *engine) sideChannelPort() int {
	if bound := e.channel.bound; bound.IsValid() {
		return int(bound.Port())
	}
	setup := e.setup()
	port := setup.FirstSideChannelPort() + e.dataParallelRank()
	if e.Settings == nil {
		return port
	}
	// Up to 0.11.0 the ports start elsewhere.
	const oldDefault = 5557
	oldPort := cmp.Or(setup.SideChannelPort, oldDefault) + e.dataParallelRank()*max(1, e.Settings.TensorParallel)
	isOld := e.listensInWorkers()
	// The version may be unknown, or a development build's, so the sockets tell the defaults apart. KV events took over the old one.
	if setup.SideChannelPort == 0 && setup.EventsPort == 0 && setup.AllArguments && e.listenerOn(port).IsValid() != e.listenerOn(oldPort).IsValid() {
		isOld = e.listenerOn(oldPort).IsValid()
	}
	if isOld {
		return oldPort
	}
	return port
}

// listensInWorkers is true for the versions in which each worker has a listener of its own.
func (e *engine) listensInWorkers() bool {
	return slices.ContainsFunc([]string{"0.9.", "0.10.", "0.11.0"}, func(old string) bool { return strings.HasPrefix(e.Version, old) })
}

// listenerOn is invalid if none of the server's processes listens on the port.
func (e *engine) listenerOn(port int) netip.AddrPort {
	for _, listener := range e.Sockets.Value.Listening {
		if int(listener.Port()) == port {
			return listener
		}
	}
	return netip.AddrPort{}
}

func (e *engine) knowsSideChannelPort() bool {
	setup := e.setup()
	return !setup.MayChoosePort && (setup.SideChannelPort != 0 || setup.AllVariables)
}

// sideChannelHost is empty where it is not known.
func (e *engine) sideChannelHost() string {
	setup := e.setup()
	if setup.AllVariables {
		return cmp.Or(setup.SideChannelHost, "localhost")
	}
	return setup.SideChannelHost
}

// sideChannelAddress is invalid for a name that only DNS knows.
func (e *engine) sideChannelAddress() netip.Addr {
	if e.sideChannelHost() == "localhost" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	address, _ := netip.ParseAddr(strings.Trim(e.sideChannelHost(), "[]"))
	return address.Unmap().WithZone("")
}

// hasSideChannel is false, too, for a rank whose engine core runs on another node.
func (e *engine) hasSideChannel() bool {
	if !e.usesNIXL() || e.connectorReplaced() {
		return false
	}
	if spread := e.Settings != nil && e.Settings.DataParallel > 1; spread || e.isHeadless() {
		return slices.Contains(e.Sockets.Value.Cores, e.dataParallelRank())
	}
	return true
}

func (e *engine) isHeadless() bool {
	return e.Metrics.Failure != nil && e.Metrics.Failure.Reason == model.ReasonNoHTTP
}

// isDialled reports whether peers connect to this engine's side channel.
func (e *engine) isDialled() bool {
	return e.role != model.RoleDecode || e.compat.Mode == model.ConnectorPush || e.Settings != nil && e.Settings.Bidirectional
}

func (e *engine) watchSideChannel(p *pool) {
	c := &e.channel
	wasDead := c.death != ""
	defer func() { c.mended = wasDead && c.death == "" }()
	if c.seen = nil; !e.Sockets.Up() {
		if e.Metrics.Up() && e.PID != 0 && e.PID != c.owner.pid || e.step != nil && e.step.restarted {
			*c = sideChannel{} // a later process serves, and cannot be looked at
		}
		return
	}
	if e.launcher() != c.owner {
		// What was found stays until the new process shows otherwise, so that a crash loop is one finding.
		c.owner, c.bound, c.listenedAt, c.missingFrom = e.launcher(), netip.AddrPort{}, time.Time{}, time.Time{}
	}
	if !e.hasSideChannel() {
		*c = sideChannel{owner: c.owner}
		return
	}

	port := e.sideChannelPort()
	listener := e.listenerOn(port)
	if c.clash = e.portClash(p, port, listener.IsValid()); c.clash == "" || c.clashFrom.IsZero() {
		c.clashFrom = e.seen
	}
	switch {
	case listener.IsValid():
		c.bound, c.listenedAt, c.missingFrom, c.death = listener, e.Sockets.Time, time.Time{}, ""
		c.seen = &model.SideChannel{Port: port, Listening: true}
	case e.shouldListen():
		c.seen = &model.SideChannel{Port: port}
		e.noteMissingListener(port)
	default:
		if c.missingFrom = (time.Time{}); e.Metrics.Up() {
			c.death = ""
		}
	}
}

// shouldListen reports whether the absence of a listener is a fault.
func (e *engine) shouldListen() bool {
	c := &e.channel
	if !c.listenedAt.IsZero() {
		return e.Metrics.Up() || e.isHeadless()
	}
	// vLLM listens before it serves. The default port is taken as proof only with a connector in sight.
	return e.Metrics.Up() && c.clash == "" && e.knowsSideChannelPort() && (e.setup().SideChannelPort != 0 || e.State.Up())
}

func (e *engine) noteMissingListener(port int) {
	c := &e.channel
	if c.missingFrom.IsZero() {
		c.missingFrom = e.Sockets.Time
	}
	switch settled := c.missingFrom.Add(settleFor); {
	case e.Sockets.Time.Before(settled), e.Metrics.Up() && e.Metrics.Time.Before(settled):
	case c.listenedAt.IsZero():
		c.death = fmt.Sprintf("The engine serves HTTP, but none of its processes has listened on port %d since kvscope first looked, at %s.", port, wording.Clock(c.missingFrom))
	default:
		c.death = fmt.Sprintf("The engine still runs, but its listener on %s closed after %s.", c.bound, wording.Clock(c.listenedAt))
	}
}

// portClash says who else has, or will take, the side channel's port.
func (e *engine) portClash(p *pool, port int, owned bool) string {
	setup := e.setup()
	// An engine that serves has bound what it wanted, unless that is known to be this very port.
	if !e.knowsSideChannelPort() || e.Metrics.Up() && (owned || setup.SideChannelPort == 0) {
		return ""
	}
	if first := setup.EventsPort; first != 0 && port >= first && port < first+max(1, e.Settings.DataParallel) {
		return fmt.Sprintf("Its side channel and its KV events (--kv-events-config) both want port %d.", port)
	}
	if owned || !e.channel.listenedAt.IsZero() {
		return ""
	}
	for _, other := range p.now.node {
		sameHost := e.sideChannelHost() == other.sideChannelHost() || overlap(e.sideChannelAddress(), other.sideChannelAddress())
		if other != e && e.sharesNetwork(other) && other.Sockets.Up() && sameHost && other.hasSideChannel() && other.knowsSideChannelPort() && other.sideChannelPort() == port {
			return fmt.Sprintf("Its side channel and that of %s both want port %d.", other.Name, port)
		}
	}
	for _, taken := range e.Sockets.Value.Taken {
		if int(taken.Port()) == port && (taken.Addr().IsUnspecified() || overlap(e.sideChannelAddress(), taken.Addr())) {
			return fmt.Sprintf("Another process listens on %s, which its side channel needs.", taken)
		}
	}
	return ""
}

// overlap reports whether two sockets on these addresses cannot share a port.
func overlap(a, b netip.Addr) bool {
	return a.IsValid() && b.IsValid() && (a == b || a.IsUnspecified() || b.IsUnspecified())
}

func (e *engine) sharesNetwork(other *engine) bool {
	return e.Host.Value.Network != "" && e.Host.Value.Network == other.Host.Value.Network
}

func (e *engine) handshakeVerdict(p *pool) model.Verdict {
	verdict := e.loggedVerdict(model.HandshakeFailed)
	switch c := &e.channel; {
	case c.death != "":
		dead := model.Verdict{Kind: model.HandshakeFailed, Judgement: model.Faulty, Cause: catalogue.SideChannelListenerDied, Severity: model.Warning, Evidence: []string{c.death}}
		if e.role != model.RoleUnknown && e.isDialled() {
			dead.Severity = model.Critical
			dead.Evidence = append(dead.Evidence, "Peers that have shaken hands keep working; every new or restarted one will fail.")
		}
		return e.withLog(dead)
	case verdict.Judgement == model.Faulty:
		verdict.Evidence = append(verdict.Evidence, e.explainMismatch(p, verdict.Cause)...)
	case c.mended:
		verdict = model.Verdict{Kind: model.HandshakeFailed, Judgement: model.Healthy}
	}
	return verdict
}
