package model

// LogTotals are what an engine's log has said since kvscope began to follow it.
type LogTotals struct {
	Failures map[LogFailure]float64
	Skipped  LogSkips
	Facts    LogFacts
}

// LogFailure is what failures are counted by.
type LogFailure struct {
	Kind  Kind
	Cause Cause
	Peer  string
}

// Add counts more.
func (s *LogSkips) Add(more LogSkips) {
	s.LongLines += more.LongLines
	s.BacklogBytes += more.BacklogBytes
	s.Truncations += more.Truncations
	s.Evicted += more.Evicted
	s.TranscriptLines += more.TranscriptLines
}
