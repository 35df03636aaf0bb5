package logs

import (
	"cmp"
	"maps"
	"net"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

const maxEvidenceBytes = 400

// failure is one rank's account of something that went wrong.
type failure struct {
	// event has no Count, Requests or Lines: those depend on what it repeats.
	event   model.LogEvent
	rule    *entry
	source  source
	request string
	// times is how many failures the line stands for.
	times int
	lines []evidence
}

// evidence is a line that shows a failure. One of each wording is kept.
type evidence struct {
	wording
	text string
}

type wording struct {
	rule        *entry
	failureType string
}

// endOfTrace stands for the failure type of a traceback's last line.
const endOfTrace = "exception"

// tells reports whether the line gives the cause, or is an exception that no rule knows.
func (w wording) tells(cause model.Cause) bool {
	if w.rule == nil {
		return w.failureType == endOfTrace
	}
	return w.rule.cause == cause && w.rule.role != heading
}

func failureOf(l line, m *match) failure {
	f := failure{rule: m.entry, source: l.source, times: 1}
	f.event.Old, f.event.First, f.event.Last = l.old, l.time, l.time
	f.event.DataParallelRank = l.source.rank
	f.blame(m.entry)
	f.readGroups(m)
	if _, context, found := strings.Cut(m.message, "| Context: {"); found {
		f.readContext(context)
	}
	if count, err := strconv.ParseUint(m.group("count"), 10, 16); err == nil {
		f.times = int(count)
	}
	failureType := strings.Clone(m.group("type"))
	if failureType != "" {
		f.event.FailureTypes = []string{failureType}
	}
	if strings.Contains(failureType, "handshake") {
		f.event.Kind = handshake
	}
	f.show(wording{m.entry, failureType}, l.message)
	return f
}

// blame takes the kind and the cause from a rule.
func (f *failure) blame(e *entry) {
	f.event.Kind, f.event.Cause = e.kind, e.cause
	if e.pattern != nil {
		f.event.Summary, f.event.Remedy = e.pattern.Summary, e.pattern.Remedy
	}
}

// readGroups fills in what is not yet known.
func (f *failure) readGroups(m *match) {
	fill := func(field *string, group string) { *field = cmp.Or(*field, model.CleanLabel(m.group(group))) }
	fill(&f.event.Peer.EngineID, "peer")
	fill(&f.event.Peer.Address, "address")
	fill(&f.event.LocalHash, "local")
	fill(&f.event.RemoteHash, "remote")
	// The id stays whole here, since only exactly the same id is the same request.
	f.request = cmp.Or(f.request, strings.Clone(m.group("request")))
}

func (f *failure) readContext(dict string) {
	context := maps.Collect(dictItems(dict))
	// Decode logs one request under several ids of its own, but prefill's stays the same.
	f.request = strings.Clone(cmp.Or(context["remote_request_id"], context["request_id"]))
	f.event.Peer.EngineID = model.CleanLabel(cmp.Or(context["remote_engine_id"], context["dst_engine_id"]))
	// The tag is surer: older versions number the id within the node, and their metrics across nodes.
	f.event.DataParallelRank = cmp.Or(f.event.DataParallelRank, rankIn(rankedEngineID, context["engine_id"]))
	address := context["remote_host"]
	if port := context["remote_port"]; address != "" && port != "" {
		address = net.JoinHostPort(address, port)
	}
	f.event.Peer.Address = model.CleanLabel(address)
}

func (f *failure) show(w wording, message string) {
	f.lines = append(f.lines, evidence{w, strings.Clone(message[:min(len(message), 2*maxEvidenceBytes)])})
}
