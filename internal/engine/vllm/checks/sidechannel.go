package checks

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/engine/vllm/meter"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/wording"
)

// settleFor outlasts a shutdown, in which the side channel closes just before the HTTP port.
const settleFor = 3 * time.Second

// sideChannel follows an engine's handshake listener in its socket table. The listener is a thread that
// ends at the first message that it cannot decode, while the engine goes on serving.
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_scheduler.py
type sideChannel struct {
	owner model.Process
	// bound is where this process listens or last listened.
	bound       netip.AddrPort
	listenedAt  time.Time
	missingFrom time.Time
	// death is the evidence that the listener has died.
	death string
	// clash says who else has or wants the port, since clashFrom.
	clash     string
	clashFrom time.Time
}

func (s site) knowsSideChannelPort() bool {
	return !s.MayChoosePort && (s.SideChannelPort != 0 || s.AllVariables)
}

// sideChannelHost is empty where it is not known.
func (s site) sideChannelHost() string {
	if s.AllVariables {
		return cmp.Or(s.SideChannelHost, "localhost")
	}
	return s.SideChannelHost
}

// sideChannelAddress is invalid for a name that only DNS knows.
func (s site) sideChannelAddress() netip.Addr {
	if s.sideChannelHost() == "localhost" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	address, _ := netip.ParseAddr(strings.Trim(s.sideChannelHost(), "[]"))
	return address.Unmap().WithZone("")
}

// hasSideChannel is false, too, for a rank whose engine core runs on another node.
func (s site) hasSideChannel() bool {
	if !s.usesNIXL() || s.connectorReplaced() {
		return false
	}
	if spread := s.Settings != nil && s.Settings.DataParallel > 1; spread || s.Headless() {
		rank, _ := strconv.Atoi(s.Metrics.Value.Rank)
		return slices.Contains(s.Sockets.Value.Cores, rank)
	}
	return true
}

// isDialled reports whether peers connect to this engine's side channel.
func (s site) isDialled() bool {
	return s.Account.Role != model.RoleDecode || s.Account.Compat.Mode == model.ConnectorPush || s.Settings != nil && s.Settings.Bidirectional
}

func (s site) watchSideChannel() {
	c := &s.channel
	s.Report.SideChannel = nil
	if !s.Sockets.Up() {
		if s.Metrics.Up() && s.PID != 0 && s.PID != c.owner.PID || s.Restarted() {
			*c = sideChannel{} // a later process serves, and its sockets cannot be read
		}
		return
	}
	if s.Sockets.Value.Launcher() != c.owner {
		// What was found stays until the new process shows otherwise, so that a crash loop is one finding.
		c.owner, c.bound, c.listenedAt, c.missingFrom = s.Sockets.Value.Launcher(), netip.AddrPort{}, time.Time{}, time.Time{}
	}
	if !s.hasSideChannel() {
		*c = sideChannel{owner: c.owner}
		return
	}

	port, listener := meter.SideChannel(&s.Engine.Engine)
	c.clash = s.portClash(port, listener.IsValid())
	if c.clash == "" || c.clashFrom.IsZero() {
		c.clashFrom = s.Now
	}
	switch {
	case listener.IsValid():
		c.bound, c.listenedAt, c.missingFrom, c.death = listener, s.Sockets.Time, time.Time{}, ""
		s.Report.SideChannel = &model.SideChannel{Port: port, Listening: true}
	case s.shouldListen():
		s.Report.SideChannel = &model.SideChannel{Port: port}
		s.noteMissingListener(port)
	default:
		c.missingFrom = time.Time{}
		if s.Metrics.Up() {
			c.death = ""
		}
	}
}

// shouldListen reports whether the absence of a listener is a fault.
func (s site) shouldListen() bool {
	c := &s.channel
	if !c.listenedAt.IsZero() {
		return s.Metrics.Up() || s.Headless()
	}
	// vLLM listens before it serves. The default port has changed between releases, so it is
	// taken as proof only if the connector in sight is new enough to have a compatibility hash.
	return s.Metrics.Up() && c.clash == "" && s.knowsSideChannelPort() && (s.SideChannelPort != 0 || s.State.Up() && s.compatHash() != "")
}

func (s site) noteMissingListener(port int) {
	c := &s.channel
	if c.missingFrom.IsZero() {
		c.missingFrom = s.Sockets.Time
	}
	switch settled := c.missingFrom.Add(settleFor); {
	case s.Sockets.Time.Before(settled), s.Metrics.Up() && s.Metrics.Time.Before(settled):
	case c.listenedAt.IsZero():
		c.death = fmt.Sprintf("The engine serves HTTP, but none of its processes has listened on port %d since kvscope first looked, at %s.", port, wording.Clock(c.missingFrom))
	default:
		c.death = fmt.Sprintf("The engine still runs, but its listener on %s closed after %s.", c.bound, wording.Clock(c.listenedAt))
	}
}

// portClash says who else has, or will take, the side channel's port.
func (s site) portClash(port int, owned bool) string {
	// An engine that serves has bound what it wanted, unless that is known to be this very port.
	if !s.knowsSideChannelPort() || s.Metrics.Up() && (owned || s.SideChannelPort == 0) {
		return ""
	}
	if first := s.EventsPort; first != 0 && port >= first && port < first+max(1, s.Settings.DataParallel) {
		return fmt.Sprintf("Its side channel and its KV events (--kv-events-config) both want port %d.", port)
	}
	if owned || !s.channel.listenedAt.IsZero() {
		return ""
	}
	for _, other := range vllmSites(s.Neighbours()) {
		otherPort, _ := meter.SideChannel(&other.Engine.Engine)
		sameHost := s.sideChannelHost() == other.sideChannelHost() || overlap(s.sideChannelAddress(), other.sideChannelAddress())
		if other.Engine != s.Engine && s.host.SharesNetwork(other.host) && other.Sockets.Up() && sameHost && other.hasSideChannel() && other.knowsSideChannelPort() && otherPort == port {
			return fmt.Sprintf("Its side channel and that of %s both want port %d.", other.Name, port)
		}
	}
	for _, taken := range s.Sockets.Value.Taken {
		if int(taken.Port()) == port && (taken.Addr().IsUnspecified() || overlap(s.sideChannelAddress(), taken.Addr())) {
			return fmt.Sprintf("Another process listens on %s, which its side channel needs.", taken)
		}
	}
	return ""
}

// overlap reports whether two sockets on these addresses cannot share a port.
func overlap(a, b netip.Addr) bool {
	return a.IsValid() && b.IsValid() && (a == b || a.IsUnspecified() || b.IsUnspecified())
}

func (s site) judgeHandshakes(verdicts *detector.Verdicts) {
	if s.channel.death != "" {
		dead := detector.Fault(catalogue.SideChannelListenerDied, model.Warning, s.channel.death)
		if s.Account.Role != model.RoleUnknown && s.isDialled() {
			dead.Severity = model.Critical
			detector.Say(&dead, "Peers that have shaken hands keep working; every new or restarted one will fail.")
		}
		verdicts.Add(model.HandshakeFailed, dead)
	} else if logged := verdicts.Fault(model.HandshakeFailed, ""); logged != nil {
		logged.Evidence = append(logged.Evidence, s.explainMismatch(logged.Cause)...)
	}
}
