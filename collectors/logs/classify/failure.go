package classify

import (
	"cmp"
	"maps"
	"net"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

const (
	// maxQuoteBytes holds an exception that ends with its own fix.
	maxQuoteBytes = 800
	contextMark   = "| Context: {"
)

// failure is one rank's account of something that went wrong.
type failure struct {
	// event has no Count, Requests or Lines: those depend on what it repeats.
	event   model.LogEvent
	rule    *entry
	source  source
	request string
	// times is how many failures the line stands for.
	times int
	// aftermath is set if it does not say what failed.
	aftermath bool
	lines     []evidence
	// frame and transport are as in the event.
	frame     string
	transport []string
}

// evidence is a line that shows a failure. One of each wording is kept.
type evidence struct {
	wording
	text string
	// where says how to find the line, if text is only a part of it.
	where string
}

type wording struct {
	rule        *entry
	failureType string
	// exception is the class, for a traceback's last line.
	exception string
}

// tells reports whether the line gives the cause, or is an exception that no rule knows.
func (w wording) tells(cause model.Cause) bool {
	if w.rule == nil {
		return w.exception != ""
	}
	return w.rule.cause == cause && w.rule.role != heading
}

func failureOf(l line, m *match) failure {
	f := failure{rule: m.entry, source: l.source, times: 1, aftermath: m.role == aftermath}
	f.event.Old, f.event.First, f.event.Last = l.old, l.time, l.time
	f.event.DataParallelRank = l.source.rank
	f.blame(m.entry)
	f.readGroups(m)
	if _, context, found := strings.Cut(m.message, contextMark); found && m.role == heading {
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
	f.show(wording{rule: m.entry, failureType: failureType}, l)
	return f
}

// blame takes the kind and the cause from a rule.
func (f *failure) blame(e *entry) {
	f.event.Kind, f.event.Cause = e.kind, e.cause
	f.event.Summary, f.event.Remedy = e.summary, e.remedy
}

// readGroups fills in what is not yet known.
func (f *failure) readGroups(m *match) {
	fill := func(field *string, group string) { *field = cmp.Or(*field, asName(m.group(group))) }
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
	f.event.Peer.EngineID = asName(cmp.Or(context["remote_engine_id"], context["dst_engine_id"]))
	// The tag is surer: older versions number the id within the node, and their metrics across nodes.
	f.event.DataParallelRank = cmp.Or(f.event.DataParallelRank, rankIn(rankedEngineID, context["engine_id"]))
	address := asName(context["remote_host"])
	if port := asName(context["remote_port"]); address != "" && port != "" {
		address = net.JoinHostPort(address, port)
	}
	f.event.Peer.Address = address
}

// asName returns a copy of text if it can be an engine's id or an address. A client may have chosen it, and it becomes a label.
func asName(text string) string {
	if !isName(text) {
		return ""
	}
	return strings.Clone(text)
}

func (f *failure) show(w wording, l line) {
	shown := evidence{wording: w, text: strings.Clone(l.shown[:min(len(l.shown), 2*maxQuoteBytes)])}
	if strings.Contains(l.shown, omitted) {
		shown.where = l.where()
	}
	f.lines = append(f.lines, shown)
}

// where returns what to search the engine's log for.
func (l *line) where() string {
	where := "on a line without a logger's prefix"
	if l.voice() == python {
		where = "at " + strings.TrimSpace(l.clock+" ["+l.source.site+"]")
	}
	if l.source.pid != "" {
		where += ", from pid " + l.source.pid
	}
	return where
}

// tidy makes a line fit to be quoted.
func tidy(text string) string {
	return model.CleanText(strings.Join(strings.Fields(text), " "), maxQuoteBytes)
}
