// Package rule is the language in which a program's log is described: its wordings, which
// of its files log what, and which of its frames belong to KV transfer. It also matches them.
package rule

import (
	"regexp"

	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/model"
)

// Set is all that is known of one program's log. Any part may be empty.
type Set struct {
	Format  unwrap.Format
	Rules   []Rule
	Sites   []Site
	Regions []Region
	// Hints get a line parsed that no rule may match, such as an error that nobody has listed. Each has at least seven bytes.
	Hints []string
	// Packages are folders such as "/vllm/". A frame's path is cut before one, since the part above may name a user.
	Packages []string
	// Shows is what any of its wordings or frames says of the engine: that it runs this program.
	Shows model.Circumstances
}

// Rule is a wording that kvscope knows.
type Rule struct {
	// Match is searched for in the writer's own words. Its fixed text and named groups may be passed on, and nothing
	// that another wildcard matches. The groups request, side, peer, address, local, remote and count go into a Failure.
	Match string
	Role  Role
	Kind  model.Kind
	Cause model.Cause
	// Level is the lowest at which the line counts.
	Level unwrap.Level
	// Scope is what a Heading or a Statement adds to its traceback, and what an Ending needs of it.
	Scope Scope
	// Site must be part of the line's site.
	Site string
	// Native lines are never written by the engine's logger.
	Native bool
	// FrontEnd is set for a line that is believed from the front end too, at the sites that it matches.
	FrontEnd *regexp.Regexp
	// Read is for a line that needs more than a pattern. It may change the failure.
	Read func(*Match, *Failure, *Memory) Verdict
	// Routine tells, from a line that is still wrapped, that Read would ignore it.
	Routine func(text string, known *Memory) bool
	// Rest returns what may be passed on of the text after the match.
	Rest func(text string) string
	// Summary and Remedy replace the catalogue's.
	Summary, Remedy string
	// Shows is what a Fact says of the engine.
	Shows model.Circumstances
	// About names a line that is no fault, for whoever asks what was recognised. It may hold a group, as $name.
	About string
}

// Role is what a line tells.
type Role int

// The roles from Heading to Statement are the lines of a Python traceback before its exception.
const (
	Fault          Role = iota // a failure and its cause
	Heading                    // a line that a traceback follows; with a Kind, it is a failure by itself
	Traceback                  // the line that begins one
	Chain                      // the line between two
	Frame                      // where a traceback passed
	Statement                  // the source line of a frame; with a Kind, it stands in for a missing heading
	Ending                     // the exception that ends one
	Signal                     // the line that begins a native backtrace
	Thread                     // the line before one thread's frames in it
	Aftermath                  // something failed; it counts only if no line says what
	Expiry                     // a request's lease ran out
	UnexpectedRead             // a request's KV was read, though prefill no longer held it
	Report                     // figures or a table, which Read judges
	Router                     // a router's account of a prefill
	Fact                       // something that the engine says of itself; the groups are engine, address, hash and layout
	Launch                     // the engine starts
	Harmless                   // alarming at most
	Quote                      // it goes on with a client's text, line breaks included
)

// LeadsTraceback reports whether more of a traceback may follow such a line.
func (r Role) LeadsTraceback() bool { return r >= Heading && r <= Statement }

// Failure is what one line says went wrong.
type Failure struct {
	// LogEvent has no Count, Requests or Lines: those depend on which other lines it repeats.
	model.LogEvent
	// Side tells apart the two failures of a request that prefill and decode both log under one id.
	Request, Side string
	// Times is how many failures the line stands for.
	Times int
	// Aftermath is set if it does not say what failed.
	Aftermath bool
	// Caption is an earlier line that must be quoted with this one.
	Caption string
}

// Verdict is what a rule's Read makes of a line.
type Verdict int

// All but Ignored lines go into a recording.
const (
	Failed   Verdict = iota // the failure counts
	Noted                   // later lines may need it
	Unjudged                // it is an error, but proves no fault
	Ignored
)

// Memory is what Read may know beside its line.
type Memory struct {
	Facts *model.LogFacts
	// Pasted is set for a log that comes without its engine's metrics.
	Pasted bool
	states []any
}

// OnlyIfPasted is the Read of a line that proves little in a running engine, but is worth explaining to whoever asks about it.
func OnlyIfPasted(_ *Match, _ *Failure, known *Memory) Verdict {
	if known.Pasted {
		return Failed
	}
	return Ignored
}

// StateOf returns the log's one value of a type, in which a Set keeps what it needs of earlier lines.
func StateOf[T any](m *Memory) *T {
	for _, state := range m.states {
		if found, ok := state.(*T); ok {
			return found
		}
	}
	state := new(T)
	m.states = append(m.states, state)
	return state
}
