package classify

import (
	"cmp"
	"hash/maphash"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	// settle is how long a failure waits for the lines that say more about it.
	settle = time.Second
	// linger is how long after its last line a burst still takes in repeats.
	linger = 10 * time.Second

	// These hold two failures from each of 64 peers, and the accounts of 64 ranks.
	maxBursts, maxAttempts = 128, 256
	// maxEvidence is as many lines as a finding can show at a glance.
	maxEvidence = 6
	// How many events of a batch may name a peer, and how many a data-parallel rank.
	maxPeerEvents, maxRankEvents = 64, 256
)

// burst gathers the accounts of failures that have one engine, cause and peer. A failed
// handshake is told by every rank, once for the attempt and once or twice for each
// waiting request; some of these name the cause, and others the peer's address.
type burst struct {
	// event holds what has not been reported yet. Its Count is of requests.
	event model.LogEvent
	lines []evidence
	// frame and transport are those of its first failure that had any. origin and lastLine are of its last.
	frame     string
	transport []string
	origin    string
	lastLine  int64
	// aftermath is set if no line has said what failed.
	aftermath bool

	// Failures without a request are counted by who told them and how. The most
	// frequent account gives their number, and a request accounts for them all.
	attempts       map[attempt]int
	most, reported int
	hasRequest     bool

	waiting                           bool
	waitingSince, heard, heardRequest time.Time
}

type attempt struct {
	unwrap.Source
	rule *rule.Entry
}

// merge adds a failure that was read at the time heard to its burst.
func (c *Classifier) merge(f failure, heard time.Time) {
	if f.Kind == model.HandshakeFailed {
		c.failedHandshakes.Put(f.source.Process(), true)
	}
	isAftermath := c.dropAftermath(f)
	if !isAftermath {
		if f.transport == nil && breaksTransfers(f.Kind) {
			f.transport = c.nearestErrors(f.source.Origin)
		}
		b := c.burstOf(f)
		b.add(f, c.firstMention(f), heard)
		b.origin, b.lastLine = f.source.Origin, c.log.Lines
	}
	if peer := f.Peer; peer.EngineID != "" && peer.Address != "" {
		c.batch.Skipped.Evicted += c.addresses.Put(peer.EngineID, peer.Address)
	}
	c.batch.Facts.CompatHash = cmp.Or(f.LocalHash, c.batch.Facts.CompatHash)
}

// dropAftermath lets a failure stand for its aftermath, whichever comes first.
// It reports whether f is such an aftermath.
func (c *Classifier) dropAftermath(f failure) bool {
	sameEngine := func(b *burst) bool { return agree(b.event.DataParallelRank, f.DataParallelRank) }
	if f.Aftermath {
		return slices.ContainsFunc(c.bursts, func(b *burst) bool { return sameEngine(b) && !b.aftermath && breaksTransfers(b.event.Kind) })
	}
	if breaksTransfers(f.Kind) {
		c.bursts = slices.DeleteFunc(c.bursts, func(b *burst) bool { return sameEngine(b) && b.aftermath })
	}
	return false
}

func breaksTransfers(kind model.Kind) bool {
	return kind == model.Misconfigured || kind == model.HandshakeFailed || kind == model.TransferFailed
}

// firstMention reports whether the failure's request has yet to be counted.
func (c *Classifier) firstMention(f failure) bool {
	if f.Request == "" {
		return false
	}
	// A request fails once, whatever each line blames; but it can expire and then be read.
	fate := string(f.Cause)
	if breaksTransfers(f.Kind) {
		fate = string(f.Kind)
	}
	key := hashRequest(f.Side+fate, f.Request)
	if c.counted.Get(key) {
		return false
	}
	c.batch.Skipped.Evicted += c.counted.Put(key, true)
	return true
}

// The seed is secret, so that no client can choose an id that collides with another's.
var requestSeed = maphash.MakeSeed()

// hashRequest stands for what became of a request, whose id may have any length, in eight bytes.
func hashRequest(fate, id string) uint64 { return maphash.Comparable(requestSeed, [2]string{fate, id}) }

// agree reports whether two things, either of which may be unknown, can be the same.
func agree(a, b string) bool { return a == b || a == "" || b == "" }

// burstOf returns the latest burst that the failure fits, or a new one.
func (c *Classifier) burstOf(f failure) *burst {
	best, bestFit := -1, 0
	for i, b := range c.bursts {
		if fit := b.fit(&f.LogEvent); fit > 0 && fit >= bestFit {
			best, bestFit = i, fit
		}
	}
	var b *burst
	if best >= 0 {
		b = c.bursts[best]
		c.bursts = slices.Delete(c.bursts, best, best+1)
	} else {
		b = &burst{event: identity(f.LogEvent), aftermath: f.Aftermath, attempts: map[attempt]int{}}
	}
	if len(c.bursts) == maxBursts {
		c.report(c.bursts[0])
		c.bursts = slices.Delete(c.bursts, 0, 1)
	}
	c.bursts = append(c.bursts, b)
	return b
}

// identity returns the part of an event that all its failures share.
func identity(e model.LogEvent) model.LogEvent {
	return model.LogEvent{Kind: e.Kind, Cause: e.Cause, Peer: e.Peer, DataParallelRank: e.DataParallelRank, Old: e.Old, Summary: e.Summary, Remedy: e.Remedy}
}

// fit is zero if e is another failure, and higher the more surely it is this one.
func (b *burst) fit(e *model.LogEvent) int {
	ours := &b.event
	switch {
	case ours.Kind != e.Kind || ours.Old != e.Old || !agree(ours.DataParallelRank, e.DataParallelRank),
		!agree(ours.Peer.EngineID, e.Peer.EngineID) || !agree(ours.Peer.Address, e.Peer.Address),
		ours.Cause != e.Cause && !explains(ours.Cause, e.Cause) && !explains(e.Cause, ours.Cause):
		return 0
	case e.Peer.EngineID != "" && e.Peer.EngineID == ours.Peer.EngineID:
		return 2
	default:
		return 1
	}
}

// explains reports whether a line that gives the vague cause is part of a failure that has the other.
func explains(cause, vague model.Cause) bool {
	switch vague {
	case model.Undetermined:
		// The listener's death is this engine's own, and fails none of its handshakes. A crash is not what failed before it.
		return cause != catalogue.SideChannelListenerDied && !isCrash(cause)
	case catalogue.MemoryRegistrationFailed:
		return cause == catalogue.MemlockTooLow || cause == catalogue.UCXNoCUDA
	case catalogue.BackendInitFailed:
		return cause == catalogue.MemlockTooLow || cause == catalogue.UCXNoCUDA || cause == catalogue.UCXDeviceUnavailable || cause == catalogue.RoCEGIDMissing
	case catalogue.WriteFailed:
		return cause == catalogue.PeerBanned
	default:
		return false
	}
}

func (b *burst) add(f failure, newRequest bool, heard time.Time) {
	e := &b.event
	if e.Cause != f.Cause && explains(f.Cause, e.Cause) {
		e.Cause, e.Summary, e.Remedy = f.Cause, f.Summary, f.Remedy
		b.lines = b.lines[:min(len(b.lines), maxEvidence-len(f.lines))]
	}
	e.Peer.EngineID, e.Peer.Address = cmp.Or(e.Peer.EngineID, f.Peer.EngineID), cmp.Or(e.Peer.Address, f.Peer.Address)
	e.DataParallelRank = cmp.Or(e.DataParallelRank, f.DataParallelRank)
	b.frame = cmp.Or(b.frame, f.frame)
	if b.transport == nil {
		b.transport = f.transport
	}
	for _, l := range f.lines {
		if len(b.lines) < maxEvidence && !slices.ContainsFunc(b.lines, func(kept evidence) bool { return kept.wording == l.wording }) {
			b.lines = append(b.lines, l)
		}
	}

	switch {
	case f.Request != "":
		// If the attempt has been reported, so has its first request.
		if newRequest && b.reported == 0 {
			f.Count = 1
		}
		if newRequest && len(e.Requests) < model.MaxLogRequests {
			f.Requests = []string{model.CleanLabel(f.Request)}
		}
		clear(b.attempts)
		b.most, b.reported, b.hasRequest, b.heardRequest = 0, 0, true, heard
	case !b.hasRequest || heard.Sub(b.heardRequest) >= linger:
		b.countAttempt(attempt{f.source, f.rule}, f.Times)
	}
	e.Add(f.LogEvent)

	if !b.waiting {
		b.waiting, b.waitingSince = true, heard
	}
	if heard.After(b.heard) {
		b.heard = heard
	}
}

func (b *burst) countAttempt(by attempt, times int) {
	if _, known := b.attempts[by]; !known && len(b.attempts) == maxAttempts {
		// So many writers are not the ranks of one engine; start a new tally.
		clear(b.attempts)
		b.event.Count += b.most - b.reported
		b.most, b.reported = 0, 0
	}
	b.attempts[by] += times
	if isCrash(b.event.Cause) {
		b.attempts[by] = 1 // however many exceptions it chains
	}
	b.most = max(b.most, b.attempts[by])
}

// report moves what is new in a burst to the batch.
func (c *Classifier) report(b *burst) {
	e := b.event
	e.Count += b.most - b.reported
	b.event, b.reported, b.waiting = identity(e), b.most, false
	if e.Count == 0 {
		return
	}
	c.quote(b, &e)
	if e.Peer.Address == "" {
		e.Peer.Address = c.addresses.Get(e.Peer.EngineID)
	}
	if e.Cause == catalogue.SideChannelTimeout && leadsBackHere(e.Peer.Address) {
		e.Cause = catalogue.SideChannelLoopback
	}
	c.fold(e)
}

// fold keeps the batch to one event for each engine, kind, cause and peer.
func (c *Classifier) fold(e model.LogEvent) {
	at := slices.IndexFunc(c.batch.Events, func(known model.LogEvent) bool {
		return known.Kind == e.Kind && known.Cause == e.Cause && known.Peer == e.Peer && known.Old == e.Old && known.DataParallelRank == e.DataParallelRank
	})
	switch {
	case at >= 0:
		c.batch.Events[at].Add(e)
	case len(c.batch.Events) >= maxPeerEvents && e.Peer != model.LogPeer{}:
		c.batch.Skipped.Evicted++
		e.Peer = model.LogPeer{}
		c.fold(e)
	case len(c.batch.Events) >= maxRankEvents && e.DataParallelRank != "":
		c.batch.Skipped.Evicted++
		e.DataParallelRank = ""
		c.fold(e)
	default:
		c.batch.Events = append(c.batch.Events, e)
	}
}

// leadsBackHere reports whether dialling the address reaches the dialler's own host.
func leadsBackHere(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = address
	}
	if ip := net.ParseIP(host); ip != nil {
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	name, _, _ := strings.Cut(strings.ToLower(host), ".")
	return slices.Contains([]string{"localhost", "localhost4", "localhost6", "ip6-localhost", "ip6-loopback"}, name)
}
