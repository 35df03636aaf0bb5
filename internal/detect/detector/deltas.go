package detector

import (
	"maps"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// Deltas turns the running counters of devices into what each rose by.
type Deltas struct {
	last map[counterKey]counterReading
}

type counterKey struct{ device, counter string }

type counterReading struct {
	at    time.Time
	value uint64
}

// Rise is zero at a counter's first reading, at its reset, and for a reading that has been counted before.
func (d *Deltas) Rise(device, counter string, value uint64, at time.Time) (rise, seconds float64) {
	if d.last == nil {
		d.last = map[counterKey]counterReading{}
	}
	key := counterKey{device, counter}
	last, known := d.last[key]
	d.last[key] = counterReading{at, value}
	if !known || value < last.value || !at.After(last.at) {
		return 0, 0
	}
	return float64(value - last.value), at.Sub(last.at).Seconds()
}

// Knows reports whether a counter has been read before.
func (d *Deltas) Knows(device, counter string) bool {
	_, known := d.last[counterKey{device, counter}]
	return known
}

// Carried is the bytes that a device carried in one direction since its last reading.
type Carried struct {
	Bytes float64
	// Known is false if the source gives neither a count nor a rate. Stale is set if it has no new reading.
	Known, Stale bool
}

// Carried goes by the device's count of bytes, or else by its rate.
func (d *Deltas) Carried(device string, traffic model.Traffic, transmit bool, at time.Time) Carried {
	count, rate, direction := traffic.ReceiveBytes, traffic.ReceiveRate, "received"
	if transmit {
		count, rate, direction = traffic.TransmitBytes, traffic.TransmitRate, "transmitted"
	}
	if count == nil {
		direction += " rate"
	}
	last, read := d.last[counterKey{device, direction}]
	carried := Carried{Known: count != nil || rate != nil, Stale: read && last.at.Equal(at)}
	switch {
	case count != nil:
		carried.Bytes, _ = d.Rise(device, direction, *count, at)
	case rate != nil:
		_, seconds := d.Rise(device, direction, 0, at)
		carried.Bytes = max(0, *rate) * seconds
	}
	return carried
}

// Forget drops the counters of devices that have gone.
func (d *Deltas) Forget(now time.Time) {
	maps.DeleteFunc(d.last, func(_ counterKey, last counterReading) bool { return now.Sub(last.at) > GoneAfter })
}
