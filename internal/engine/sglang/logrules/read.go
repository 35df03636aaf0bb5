package logrules

import (
	"net"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
)

// This file reads the lines whose meaning depends on more than their words.

// When decode gives up on a bootstrap server, it aborts the requests that waited for it. Their lines
// then read exactly as cancellations do, so only the line before them shows that they failed.
// https://github.com/sgl-project/sglang/blob/v0.5.18/python/sglang/srt/disaggregation/decode.py#L864
type givingUp struct {
	address string
	at      time.Time
}

type givingsUp struct {
	rule.Recent[unwrap.Source, givingUp]
}

func noteGivingUp(m *rule.Match, f *rule.Failure, known *rule.Memory) rule.Verdict {
	rule.StateOf[givingsUp](known).Put(m.Line.Source, givingUp{f.Peer.Address, loggedAt(m.Line)})
	return rule.Failed
}

func readAbort(m *rule.Match, f *rule.Failure, known *rule.Memory) rule.Verdict {
	// They follow at once, but the logger's clock has whole seconds.
	const within = time.Second
	last := rule.StateOf[givingsUp](known).Get(m.Line.Source)
	if last.address == "" || loggedAt(m.Line).Sub(last.at).Abs() > within {
		return rule.Ignored
	}
	f.Peer.Address = last.address
	return rule.Failed
}

// loggedAt prefers the logger's own clock, which a pasted log has too.
func loggedAt(l *unwrap.Line) time.Time {
	at, err := time.Parse("01-02 "+time.TimeOnly, l.Clock)
	if err != nil {
		return l.Time
	}
	return at
}

// attempts are a decode's failed tries in a row to reach a bootstrap server.
type attempts struct {
	count int
	last  time.Time
}

type attemptsByRank struct {
	rule.Recent[unwrap.Source, attempts]
}

// readAttempt lets the first few tries pass: decode repeats them for 14 s before any request fails.
func readAttempt(m *rule.Match, f *rule.Failure, known *rule.Memory) rule.Verdict {
	// It pauses for a second between two, and each may wait for 5 s.
	const excused, longestGap = 3, 10 * time.Second
	if m.Group("host") != "" {
		f.Peer.Address = net.JoinHostPort(m.Group("host"), m.Group("port"))
	}
	byRank, now := rule.StateOf[attemptsByRank](known), loggedAt(m.Line)
	run := byRank.Get(m.Line.Source)
	if now.Sub(run.last).Abs() > longestGap {
		run.count = 0
	}
	byRank.Put(m.Line.Source, attempts{run.count + 1, now})
	if run.count < excused && !known.Pasted {
		return rule.Noted
	}
	return rule.Failed
}

// readRepeat leaves the request to be counted by the rank that has the reason, which may be a cancellation.
func readRepeat(m *rule.Match, f *rule.Failure, known *rule.Memory) rule.Verdict {
	f.Request = ""
	return rule.OnlyIfPasted(m, f, known)
}
