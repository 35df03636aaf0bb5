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
	"github.com/kvscope/kvscope/internal/model"
)

// Detector follows one engine.
type Detector struct {
	readings                 []model.Legs
	began, passed, delivered detector.History
	busyAt                   time.Time
	// limit is the age from which a request is overdue.
	limit   time.Duration
	overdue float64
	// suspected counts the readings in a row with enough overdue requests.
	suspected int

	stall stall
	// lost is the leg that the engine's fault has been put down to.
	lost lostLeg
}

// stall is zero while there is none.
type stall struct {
	severity model.Severity
	// from is about when the first overdue request came.
	from time.Time
	// delivered counts the requests since it was raised, and recovered those since it was last critical.
	delivered, recovered float64
}

const (
	// A request is overdue at slack times the longest recent wait, which leaves room for a queue that grows.
	slack = 1.5
	// The limit stays under this part of the engine's timeout, after which the requests fail and are no longer there to count.
	mostOfTimeout = 0.8
	// Two readings must agree, since the first may follow a pause of the whole machine.
	agreeingReadings = 2
)

// Observe implements detector.Detector.
func (d *Detector) Observe(e *detector.Engine) {
	legs := e.Account.Legs
	e.Report.Legs = nil
	if legs == nil {
		return
	}
	if e.Restarted() || len(d.readings) > 0 && d.latest().Sampled != legs.Sampled {
		*d = Detector{stall: d.stall, lost: d.lost}
	}
	if len(d.readings) == 0 || !d.latest().At.Equal(legs.At) {
		reading, onlyLate := *legs, legs.LongestWait > d.limit
		// Memory shows that a request has left, and not why. One that was overdue is more likely to have been given up by its client.
		if reading.Sampled && onlyLate && d.stall.severity != "" {
			reading.Delivered, reading.LongestWait, onlyLate = 0, 0, false
		}
		d.measure(reading, detector.Seconds(e.Policy.Thresholds.HungSeconds))
		d.follow(e, onlyLate)
	}
	e.Report.Legs = &model.LegsReport{Waiting: legs.Waiting, Busy: legs.At.Sub(d.busyAt) < d.limit}
	e.Report.Intake.Confirmed = e.Report.Intake.Confirmed && d.stall.severity != model.Critical
}

func (d *Detector) latest() model.Legs { return d.readings[len(d.readings)-1] }

// lately is how much a count has risen within the limit.
func (d *Detector) lately(count *detector.History) float64 {
	at := d.latest().At
	return count.Between(at.Add(-d.limit), at)
}

// measure counts the overdue requests. Without their ages it goes by counts: if 50 wait, and of the 60 that came within the
// limit 40 have passed, then 30 are older. The fewest that have lately waited are left out, so that a count that has drifted raises nothing.
func (d *Detector) measure(legs model.Legs, leastLimit time.Duration) {
	ages := legs.Ages
	legs.Ages = nil // of no use later, and large
	d.readings = slices.DeleteFunc(d.readings, func(old model.Legs) bool { return legs.At.Sub(old.At) > legs.Timeout || old.At.After(legs.At) })
	d.readings = append(d.readings, legs)
	if legs.Busy {
		d.busyAt = legs.At
	}
	d.began.Add(legs.At, legs.Began, legs.Timeout)
	d.passed.Add(legs.At, legs.Passed, legs.Timeout)
	d.delivered.Add(legs.At, legs.Delivered, legs.Timeout)

	longest, fewest := time.Duration(0), legs.ForPeer
	for _, reading := range d.readings {
		longest, fewest = max(longest, reading.LongestWait), min(fewest, reading.ForPeer)
	}
	d.limit = max(leastLimit, detector.Seconds(min(slack*longest.Seconds(), mostOfTimeout*legs.Timeout.Seconds())))
	old := slices.DeleteFunc(slices.Clone(ages), func(age time.Duration) bool { return age <= d.limit })
	young := max(0, d.lately(&d.began)-d.passed.Between(legs.At.Add(min(0, longest-d.limit)), legs.At))
	d.overdue = max(float64(len(old)), legs.ForPeer-fewest-young)
}

// follow raises, grades and ends the stall. Deliveries end it: a queue that empties by timeouts proves nothing.
// onlyLate is set if a request that counted as overdue has been delivered after all.
func (d *Detector) follow(e *detector.Engine, onlyLate bool) {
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

	s.delivered, s.recovered = s.delivered+legs.Delivered, s.recovered+legs.Delivered
	mostWait, enough := d.lately(&d.delivered) <= (1-model.CriticalFailedShare)*d.lately(&d.began), e.MinRequests()
	if legs.Sampled {
		// A sample has all the requests that hang and few of those that pass. So one delivery stands for many, and health may show none.
		mostWait, enough = s.delivered+d.lately(&d.delivered) == 0, 0
	}
	switch {
	case d.suspected > 0 && mostWait:
		s.severity, s.recovered = model.Critical, 0
	case d.overdue < e.MinRequests()/2 && (onlyLate || s.recovered >= enough):
		*s = stall{}
	case !mostWait:
		s.severity = model.Warning
	}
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
