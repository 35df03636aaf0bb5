package simulate

import "time"

// Pair is a Pool with one engine a side.
type Pair struct {
	*Pool
	Prefill, Decode *Engine
}

// NewPair starts both engines at the given time.
func NewPair(seed uint64, start time.Time, deployment Deployment, workload Workload) *Pair {
	pool := NewPool(seed, start, deployment, workload)
	return &Pair{Pool: pool, Prefill: pool.AddPrefill(), Decode: pool.AddDecode()}
}

// RestartDecode resets decode's metrics, and loses its requests.
func (p *Pair) RestartDecode() { p.Decode = p.Restart(p.Decode) }

// RestartPrefill resets prefill's metrics, and loses its requests.
func (p *Pair) RestartPrefill() { p.Prefill = p.Restart(p.Prefill) }

// ReqsToSend lists what prefill holds, oldest first. It needs Deployment.Inspectable.
func (p *Pair) ReqsToSend() []Held { return p.HeldBy(p.Prefill) }
