package simulate

import "time"

// Tick is the step in which simulated time moves.
const Tick = 100 * time.Millisecond

// wheelTicks is more than the longest wait: the old lease.
const wheelTicks = 1 << 13

// timeline keeps the events to come, in a slot for each tick.
type timeline struct {
	tick  int
	wheel [wheelTicks][]event
	// spare is emptied slots, to be used again.
	spare [][]event
}

// after queues a copy of the event, as its next stage, for the next tick at the earliest.
func (t *timeline) after(wait time.Duration, next stage, e *event) {
	slot := &t.wheel[(t.tick+min(max(1, int(wait/Tick)), wheelTicks-1))%wheelTicks]
	if last := len(t.spare) - 1; *slot == nil && last >= 0 {
		*slot, t.spare = t.spare[last], t.spare[:last]
	}
	*slot = append(*slot, *e)
	(*slot)[len(*slot)-1].stage = next
}

func (t *timeline) until(tick int) time.Duration { return time.Duration(tick-t.tick) * Tick }

func (t *timeline) due() []event { return t.wheel[t.tick%wheelTicks] }

func (t *timeline) clearDue() {
	if slot := &t.wheel[t.tick%wheelTicks]; *slot != nil {
		t.spare, *slot = append(t.spare, (*slot)[:0]), nil
	}
}
