package model

import (
	"slices"
	"time"
)

// SourceLogs is the name of an engine's output as a source.
const SourceLogs = "logs"

// Reasons for which an engine's output cannot be read.
const (
	// ReasonNoLog means that the output goes to no file, or that the process is not visible.
	ReasonNoLog Reason = "no_log"
	// ReasonNotFound means that the file should exist, but is not where kvscope can see it.
	ReasonNotFound Reason = "not_found"
)

// Bounds of a LogEvent.
const (
	MaxLogRequests = 100
	maxLogLines    = 6
	maxLogTypes    = 8
)

// LogBatch is what an engine's log has said since the batch before.
type LogBatch struct {
	// Start counts the restarts seen so far. A batch never spans one.
	Start  int
	Events []LogEvent
	// Facts are all that are known of this start, not only the new ones.
	Facts   LogFacts
	Skipped LogSkips
	// Transcript holds the recognised lines in CRI format, where that was asked for.
	Transcript []byte
}

// LogAccount is what pasted logs held besides their events.
type LogAccount struct {
	// Recognised names the kinds of line that were known, and told of no fault.
	Recognised []string `json:"recognised"`
	// Unjudged counts the lines of errors that no event accounts for, and Examples are the most telling.
	Unjudged int      `json:"unjudged_errors"`
	Examples []string `json:"unjudged_examples"`
	// Crashes are the exceptions of fatal tracebacks that do not touch KV transfer.
	Crashes []string `json:"other_crashes"`
}

// LogEvent is one or more failures that share a kind, a cause and a peer.
// Its text has been cleaned. Unless the log was pasted, it holds only what is known to be safe.
type LogEvent struct {
	Kind  Kind
	Cause Cause
	Peer  LogPeer
	// DataParallelRank says which of a server's engines logged it, where the line does.
	DataParallelRank string
	// Count is at least 1. It counts requests where the log names them, and
	// otherwise the failures of the rank that had most; never lines.
	Count int
	// Old marks text that was written before kvscope began to follow the log.
	Old bool
	// First and Last are when the lines were written, or when they were read if that is unknown or they are old.
	First, Last time.Time
	// Requests are the first of the failed requests, by an id that both sides know where the log gives one.
	Requests []string
	// FailureTypes are vLLM's own words, such as handshake_setup_failed.
	FailureTypes []string
	// LocalHash and RemoteHash are set for a CompatHashMismatch.
	LocalHash, RemoteHash string
	// Lines are a few messages that show it, without their prefixes.
	Lines []string
	// KeyLine is the one of them that best shows the cause.
	KeyLine string
	// Frame is the innermost frame of its traceback that belongs to KV transfer, where no wording names the cause.
	Frame string
	// Transport has the nearest errors of UCX, libfabric and NIXL.
	Transport []string
	// Where says how to find KeyLine in the log, if a part of it was left out.
	Where string
	// Fatal is set if it ended a process.
	Fatal bool
	// AfterHandshake is set for a crash of a process that had logged a failed handshake.
	AfterHandshake bool
	// Circumstances are those that its own lines show.
	Circumstances Circumstances
	// Summary and Remedy are set where the line has its own.
	Summary, Remedy string
}

// LogPeer is the other engine in a failure. Either field may be unknown.
type LogPeer struct {
	EngineID string
	// Address is the host:port of its side channel.
	Address string
}

// LogFacts are what a healthy engine says of itself. Each may be unknown.
type LogFacts struct {
	// EngineIDs has one id for each data-parallel rank.
	EngineIDs []string
	// Addresses are those by which its peers' logs name its ranks.
	Addresses []string
	// CompatHash is the engine's own, unless enforce_handshake_compat is off: then it is a peer's.
	CompatHash string
	Layout     string
	// Circumstances hold for all of its events.
	Circumstances Circumstances
	// ZeroCopy is set if the transport has chosen RDMA or NVLink from GPU to GPU.
	ZeroCopy bool
}

// LogSkips counts what was passed over to keep time and memory bounded.
type LogSkips struct {
	// LongLines were read only in part.
	LongLines int64
	// BacklogBytes were jumped over.
	BacklogBytes int64
	// Truncations may each have taken unread lines with them.
	Truncations int64
	// Evicted counts forgotten request ids and peers, and tracebacks that were given up.
	Evicted int64
	// TranscriptLines did not fit in the transcript.
	TranscriptLines int64
}

// LogPattern adds a line to those that the log collector knows.
type LogPattern struct {
	// Regex is in RE2 syntax. It may have the groups request, peer and address.
	Regex           string
	Kind            Kind
	Cause           Cause
	Summary, Remedy string
}

// String names the peer for people; it is empty for an unknown one.
func (p LogPeer) String() string {
	if p.EngineID != "" && p.Address != "" {
		return p.EngineID + " at " + p.Address
	}
	return p.EngineID + p.Address
}

// Add folds a later event into e, which stays bounded.
func (e *LogEvent) Add(later LogEvent) {
	e.Count += later.Count
	if e.First.IsZero() || !later.First.IsZero() && later.First.Before(e.First) {
		e.First = later.First
	}
	if later.Last.After(e.Last) {
		e.Last = later.Last
	}
	e.Requests = AppendNew(e.Requests, MaxLogRequests, later.Requests...)
	e.FailureTypes = AppendNew(e.FailureTypes, maxLogTypes, later.FailureTypes...)
	if later.LocalHash != "" {
		e.LocalHash, e.RemoteHash = later.LocalHash, later.RemoteHash
	}
	if len(e.Lines) == 0 {
		e.Lines, e.KeyLine = AppendNew(nil, maxLogLines, later.Lines...), later.KeyLine
		e.Frame, e.Where = later.Frame, later.Where
	}
	if len(e.Transport) == 0 {
		e.Transport = later.Transport
	}
	e.Fatal, e.AfterHandshake = e.Fatal || later.Fatal, e.AfterHandshake || later.AfterHandshake
	e.Circumstances |= later.Circumstances
}

// SharesRequests reports whether the two name any request in common.
func (e *LogEvent) SharesRequests(other *LogEvent) bool {
	return slices.ContainsFunc(e.Requests, func(id string) bool { return slices.Contains(other.Requests, id) })
}

// AppendNew appends the texts that the list lacks, until it has limit.
func AppendNew(list []string, limit int, more ...string) []string {
	for _, text := range more {
		if len(list) < limit && !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	return list
}
