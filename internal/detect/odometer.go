package detect

import (
	"maps"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// odometer turns the counters of devices into rises.
type odometer struct {
	marks map[counterKey]counterMark
	// repeated is set when carried is given a reading that it has had before.
	repeated bool
}

type counterKey struct{ device, counter string }

type counterMark struct {
	at    time.Time
	value uint64
}

// rise is zero at a counter's first reading, at its reset, and for a reading that has been counted.
func (o *odometer) rise(device, counter string, value uint64, at time.Time) (rise, seconds float64) {
	key := counterKey{device, counter}
	last, known := o.marks[key]
	if o.marks == nil {
		o.marks = map[counterKey]counterMark{}
	}
	if o.marks[key] = (counterMark{at, value}); !known || value < last.value || !at.After(last.at) {
		return 0, 0
	}
	return float64(value - last.value), at.Sub(last.at).Seconds()
}

// carried returns the bytes since the last reading, in one direction, if the source gives any.
func (o *odometer) carried(device string, traffic model.Traffic, transmit bool, at time.Time) (bytes float64, known bool) {
	count, rate, direction := traffic.ReceiveBytes, traffic.ReceiveRate, "received"
	if transmit {
		count, rate, direction = traffic.TransmitBytes, traffic.TransmitRate, "transmitted"
	}
	if count == nil {
		direction += " rate"
	}
	if last, read := o.marks[counterKey{device, direction}]; read && last.at.Equal(at) {
		o.repeated = true
	}
	switch {
	case count != nil:
		bytes, _ = o.rise(device, direction, *count, at)
	case rate != nil:
		_, seconds := o.rise(device, direction, 0, at)
		bytes = max(0, *rate) * seconds
	}
	return bytes, count != nil || rate != nil
}

func (o *odometer) forget(now time.Time) {
	maps.DeleteFunc(o.marks, func(_ counterKey, mark counterMark) bool { return now.Sub(mark.at) > departedFor })
}
