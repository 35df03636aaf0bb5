package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Held is a request whose blocks prefill keeps for decode.
type Held struct {
	ID string
	// Deadline is on the clock of Pool.Clock.
	Deadline float64
}

// holding is a Held as the simulation keeps it.
type holding struct {
	number int32
	from   int
	// queued is set while the request waits on decode, which sends heartbeats.
	queued bool
}

// bootSeconds keeps the monotonic clock away from zero.
const bootSeconds = 1000

// Clock is the engines' monotonic time, in seconds.
func (p *Pool) Clock() float64 { return clockAt(p.tick) }

func clockAt(tick int) float64 { return bootSeconds + float64(tick)*Tick.Seconds() }

// EffectiveLease is how long prefill holds a request that nobody asks for.
func (d Deployment) EffectiveLease() time.Duration {
	if d.Release == Current {
		return cmp.Or(d.Lease, 30*time.Second)
	}
	return cmp.Or(d.Lease, 480*time.Second)
}

// HeldBy lists what a prefill holds, oldest first. It needs Deployment.Inspectable.
func (p *Pool) HeldBy(prefill *Engine) []Held {
	lease := prefill.EffectiveLease()
	beat := max(1, int(lease/6/Tick))
	var all []Held
	for _, number := range slices.Sorted(maps.Keys(prefill.held)) {
		h := prefill.held[number]
		deadline := clockAt(h.from) + lease.Seconds()
		if lastBeat := p.tick / beat * beat; h.queued && prefill.Release == Current {
			deadline = max(deadline, clockAt(lastBeat)+lease.Seconds()*2/3)
		}
		all = append(all, Held{fmt.Sprintf("simulated-%d", h.number), deadline})
	}
	return all
}

// ReqsToProcess counts the requests that prefill has marked for hand-over and not let go.
func (e *Engine) ReqsToProcess() int { return len(e.held) + e.orphans + int(e.Waiting+e.Running) }

func (e *Engine) hold(w work, tick int) {
	e.awaited++
	e.HeldTokens += float64(w.tokens)
	if e.Inspectable {
		e.held[w.number] = holding{w.number, tick, true}
	}
}

// abandon notes that no decode will read a held request.
func (e *Engine) abandon(w work) {
	e.awaited--
	if h, known := e.held[w.number]; known {
		h.queued = false
		e.held[w.number] = h
	}
}

// claim frees a held request on decode's word.
func (e *Engine) claim(w work) {
	e.awaited--
	if !e.hung {
		e.release(w)
	}
}

// release frees a request's blocks. Older engines notice that only in their next step.
func (e *Engine) release(w work) {
	e.HeldTokens -= float64(w.tokens)
	if e.Inspectable {
		e.unnoticed = append(e.unnoticed, w.number)
		if e.Release == Current {
			e.step()
		}
	}
}

func (e *Engine) step() {
	for _, number := range e.unnoticed {
		delete(e.held, number)
	}
	e.unnoticed = e.unnoticed[:0]
}
