package model

import "time"

// Legs is how an engine stands whose router sends each request to prefill and to decode at once.
// Each of the two legs waits for the other, so one that is lost shows on the side that got its own.
type Legs struct {
	// At is the time of the reading.
	At time.Time
	// Waiting counts the requests whose hand-over has not ended. ForPeer leaves out those that are known to wait for the engine itself.
	Waiting, ForPeer float64
	// Ages are those of the ForPeer requests, where the engine's memory is read.
	Ages []time.Duration

	// Since the previous reading, Began requests joined ForPeer, and Passed ones left it in good order after at most LongestWait.
	// Both may include health checks. Delivered counts only real requests whose KV moved, and may lag.
	Began, Passed, Delivered float64
	LongestWait              time.Duration
	// Missed is how many more came than had their KV moved. It is below zero while a queue drains.
	Missed float64
	// Sampled is set if those count only the requests that some reading saw waiting.
	Sampled bool

	// Busy is set while the engine does the work that the next hand-over must wait
	// for: a prefill computes, or a decode generates and has no room for more.
	Busy bool
	// Timeout is when the engine gives a request up.
	Timeout time.Duration
}

// LegsReport is what the alert rules need of an engine's Legs, to set them against those of other nodes.
type LegsReport struct {
	Waiting float64
	// Busy is set if it has lately been. Then what waits on it explains as many that wait on the other side.
	Busy bool
}
