package handover

import (
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/model"
)

// pool is what this node shows of the engines that hand KV to each other.
type pool struct {
	// next is being added up, and now is the last round that has ended.
	next, now poolRound
	// settled is the last round that the ledger has taken, and unsettled what has been counted since.
	settled   poolRound
	unsettled counts
	// held is what its prefills held when the ledger last knew that; nil if it has not since it was last interrupted.
	held   *float64
	ledger ledger
	// thresholds are those of its decode, or of the most tolerant of several.
	thresholds model.Thresholds
	// oneSided runs while one of the two sides is gone.
	oneSided detector.Stopwatch
}

// longestLate is the age beyond which a scrape that is late counts as one that failed. By default a scrape times out well before.
const longestLate = 15 * time.Second

func poolOf(e *detector.Engine) *pool { return detector.OfPool[pool](e) }

// EndRound implements detector.PoolState.
func (p *pool) EndRound(now time.Time) {
	leftUnread := p.now.unread != "" && (p.next.prefills < p.settled.prefills || p.next.decodes < p.settled.decodes)
	p.now, p.next = p.next, poolRound{}
	p.now.at = now
	p.unsettled.add(p.now.added)
	if p.isLate() && now.Sub(p.now.allRead) > longestLate {
		p.now.unread = p.now.stalest
	}

	p.oneSided.Note(p.now.unread == "" && !p.now.hasBothSides(), now, detector.GoneAfter)
	switch {
	case p.oneSided.Reached(detector.GoneAfter):
		p.ledger = ledger{} // nothing could show the end of its loss any more
	case p.awaitsScrape():
		return
	case !p.now.hasBothSides() || p.now.joined || leftUnread:
		p.ledger.interrupt()
		p.held = nil
	case p.settled.hasBothSides():
		p.unsettled.waiting = p.now.waiting - p.settled.waiting
		if p.held != nil && p.now.knowsHeld {
			p.unsettled.held = p.now.held - *p.held
		}
		p.ledger.observe(now, p.unsettled, p)
	}
	if p.now.knowsHeld && p.now.hasBothSides() {
		p.held = new(p.now.held)
	}
	p.settled, p.unsettled = p.now, counts{}
}

// awaitsScrape reports whether an engine's scrape has failed or is late. Its next
// one brings all its counts since the last, so the other engines' counts wait for that.
func (p *pool) awaitsScrape() bool {
	return (p.isLate() || p.now.unread != "") && !p.now.joined && p.now.at.Sub(p.settled.at) < model.LedgerWindows[0]
}

// isLate reports whether some engine has brought no new scrape since the ledger last took a round.
func (p *pool) isLate() bool { return p.now.hasBothSides() && p.now.allRead.Equal(p.settled.allRead) }

// isDry reports whether no decode has had a hand-over since the ledger last took a round.
func (p *pool) isDry() bool { return !p.now.drySince.After(p.settled.drySince) }
