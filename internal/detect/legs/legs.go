// Package legs asks whether requests wait for a hand-over that does not come, where the router sends
// each request to prefill and to decode at once.
//
// A long queue proves nothing, since a slow peer makes one too. But a queue that drains delivers its oldest requests, and
// so shows how long they wait. A request is overdue when it has waited much longer than any that was lately delivered.
package legs

import (
	"slices"
	"time"

	"github.com/kvscope/kvscope/internal/detect/detector"
	"github.com/kvscope/kvscope/internal/detect/share"
	"github.com/kvscope/kvscope/internal/model"
)

// Detector follows one engine.
type Detector struct {
	// readings go back as far as the engine's timeout.
	readings                 []model.Legs
	began, passed, delivered detector.History
	busyAt                   time.Time
	// dry runs while many requests wait and none is delivered.
	dry detector.Stopwatch
	// limit is the age from which a request is overdue.
	limit   time.Duration
	overdue float64
	// suspected counts the readings in a row with enough overdue requests.
	suspected int

	stall stall
	mend  mend
	// lost is the leg that the engine's fault has been put down to.
	lost lostLeg
}

// stall is zero while there is none.
type stall struct {
	severity model.Severity
	// from is about when the first overdue request came.
	from                                         time.Time
	deliveredSinceRaised, deliveredSinceCritical float64
}

const (
	// A request is overdue at slack times the longest recent wait, which leaves room for a queue that grows.
	slack = 1.5
	// The limit stays under this part of the engine's timeout, after which the requests fail and are no longer there to count.
	mostOfTimeout = 0.8
	// Two readings must agree, since the first may follow a pause of the whole machine.
	agreeingReadings = 2
)

// Stalled reports whether requests wait in vain on the engine.
func Stalled(e *detector.Engine) bool { return detector.Of[*Detector](e).stall.severity != "" }

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	legs := e.Account.Legs
	e.Report.Legs = nil
	if legs == nil {
		return
	}
	if e.Restarted() || len(d.readings) > 0 && d.latest().Sampled != legs.Sampled {
		*d = Detector{stall: d.stall, mend: d.mend, lost: d.lost}
	}
	if len(d.readings) == 0 || !d.latest().At.Equal(legs.At) {
		d.read(*legs, e)
	}
	// An engine whose own requests are overdue is no excuse for its peers'.
	e.Report.Legs = &model.LegsReport{Waiting: legs.Waiting, Busy: legs.At.Sub(d.busyAt) < d.limit && d.overdue < e.MinRequests()}
	e.Report.Intake.Confirmed = e.Report.Intake.Confirmed && d.stall.severity != model.Critical
}

func (d *Detector) read(legs model.Legs, e *detector.Engine) {
	overdueWasDelivered := legs.LongestWait > d.limit
	// Memory shows that a request has left, and not why. Among many overdue ones, its client has more likely given up.
	if legs.Sampled && overdueWasDelivered && (d.suspected > 0 || d.stall.severity != "") {
		legs.Delivered, legs.LongestWait, overdueWasDelivered = 0, 0, false
	}
	d.remember(legs)
	d.countOverdue(legs, e)
	d.follow(e, overdueWasDelivered)
	d.followMend(e)
}

func (d *Detector) remember(legs model.Legs) {
	legs.Ages = nil // of no use later, and large
	d.readings = slices.DeleteFunc(d.readings, func(old model.Legs) bool { return legs.At.Sub(old.At) > legs.Timeout || old.At.After(legs.At) })
	d.readings = append(d.readings, legs)
	if legs.Busy {
		d.busyAt = legs.At
	}
	d.began.Add(legs.At, legs.Began, legs.Timeout)
	d.passed.Add(legs.At, legs.Passed, legs.Timeout)
	d.delivered.Add(legs.At, legs.Delivered, legs.Timeout)
}

func (d *Detector) latest() model.Legs { return d.readings[len(d.readings)-1] }

// lately is how much a count has risen within the limit.
func (d *Detector) lately(count *detector.History) float64 {
	at := d.latest().At
	return count.Between(at.Add(-d.limit), at)
}

// countOverdue takes the most that any of three signs shows.
func (d *Detector) countOverdue(legs model.Legs, e *detector.Engine) {
	longest, fewest := time.Duration(0), legs.ForPeer
	for _, reading := range d.readings {
		longest, fewest = max(longest, reading.LongestWait), min(fewest, reading.ForPeer)
	}
	d.limit = detector.Seconds(max(e.Policy.Thresholds.HungSeconds, min(slack*longest.Seconds(), mostOfTimeout*legs.Timeout.Seconds())))

	// By their ages, where memory is read.
	d.overdue = float64(len(slices.DeleteFunc(slices.Clone(legs.Ages), func(age time.Duration) bool { return age <= d.limit })))

	// By counts: if 60 came within the limit and 40 of those have passed, then of 50 that wait, 30 are older. A request that
	// passed at least the longest wait after the limit began is one of the 60. ForPeer is a difference of counters and
	// may have drifted, so its lowest recent value is taken off.
	young := max(0, d.lately(&d.began)-d.passed.Between(legs.At.Add(min(0, longest-d.limit)), legs.At))
	d.overdue = max(d.overdue, legs.ForPeer-fewest-young)

	// By a queue that delivers nothing while requests keep coming. Clients that give up early keep all of it young.
	d.dry.Note(legs.Delivered == 0 && legs.ForPeer >= e.MinRequests(), legs.At, d.limit)
	if d.dry.Reached(d.limit) && d.lately(&d.began) >= e.MinRequests() {
		d.overdue = max(d.overdue, e.MinRequests())
	}
}

// follow raises, grades and ends the stall.
func (d *Detector) follow(e *detector.Engine, overdueWasDelivered bool) {
	legs, s := d.latest(), &d.stall
	if waitsForBusyPeer(e) {
		d.suspected, *s = 0, stall{}
		return
	}
	d.suspected++
	if d.overdue < e.MinRequests() {
		d.suspected = 0
	}
	if s.severity == "" {
		if d.suspected < agreeingReadings {
			return
		}
		s.from = legs.At.Add(-d.limit)
	}

	s.deliveredSinceRaised += legs.Delivered
	s.deliveredSinceCritical += legs.Delivered
	mostWait := d.lately(&d.delivered) <= (1-model.CriticalFailedShare)*d.lately(&d.began)
	// A queue that empties by timeouts proves nothing, so it takes deliveries to end a stall.
	flows := overdueWasDelivered || s.deliveredSinceCritical >= e.MinRequests()
	if legs.Sampled {
		// Readings of memory catch every request that hangs, and few or none of those that
		// pass. So one delivery speaks against a full stop, and an empty queue must do as its end.
		mostWait = s.deliveredSinceRaised+d.lately(&d.delivered) == 0
		flows = s.deliveredSinceCritical > 0 || legs.ForPeer < e.MinRequests()/2
	}
	switch {
	case d.suspected > 0 && mostWait:
		s.severity, s.deliveredSinceCritical = model.Critical, 0
	case d.overdue < e.MinRequests()/2 && flows && !d.hasSettled(e):
		*s = stall{}
	case !mostWait:
		s.severity = model.Warning
	}
}

// hasSettled reports whether the queue has stopped growing only because clients give up, which must not pass for its usual length.
func (d *Detector) hasSettled(e *detector.Engine) bool {
	var all share.Tally
	for _, reading := range d.readings {
		if reading.ForPeer < e.MinRequests() {
			return false
		}
		all.Add(missed(reading))
	}
	return all.Share() > model.MendedShare
}

// waitsForBusyPeer reports whether the other side has the engine's requests, and works its way to them.
func waitsForBusyPeer(e *detector.Engine) bool {
	var there float64
	for _, peer := range otherSide(e) {
		if report := peer.Report.Legs; report != nil && report.Busy {
			there += report.Waiting
		}
	}
	return there > 0 && there >= model.LostLegShare*e.Account.Legs.Waiting
}

// otherSide returns the engines in sight that get the other leg of its requests.
func otherSide(e *detector.Engine) []*detector.Engine {
	return slices.DeleteFunc(e.Peers(), func(peer *detector.Engine) bool { return !peer.Account.Part.Paired })
}
