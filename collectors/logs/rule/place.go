package rule

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// A wording changes with each release, but the code that prints it seldom moves. So this
// file says what a place in a program shows: where a line was logged, or a traceback passed.

// Scope is the set of things that places show.
type Scope uint32

// Has reports whether s has any of the others.
func (s Scope) Has(others Scope) bool { return s&others != 0 }

// What a site shows.
const (
	ByLogger   Scope = 1 << iota // the engine's own logger, whose prefix the message itself follows
	ByOneCall                    // a single logging call, which has a single wording
	ByFrontEnd                   // code of the API server
	ByWorker                     // code that may log a traceback through a connector

	// Where a traceback passed.
	InEngine     // any of the engine's own code
	InConnector  // any KV connector
	InTransfer   // a connector or a library that moves KV between engines
	InScheduler  // the handling of a connector's results
	InListener   // the thread that answers handshakes
	InHandshake  // the dialling of a peer
	InValidation // the check of a peer's layout
	InMetadata   // the loading of a peer's metadata into the transport
	InStartUp    // code that runs before any client is heard
	InCleanUp    // code that runs when the process is ending anyway
	InRequest    // code that reads what a client sent
	InExecutor   // code that waits for a worker, and passes on its exception
	InOutputLoop // the one place where the front end runs a connector's code
	InWrapper    // a connector's frame around the whole model, which is to blame only if none is further in
	InSetUp      // a function that means InStartUp, if a connector was entered by it
	InTearDown   // the same for InCleanUp

	// What became of it.
	Fatal    // it ends the process
	InThread // or only the thread
	Caught   // the engine goes on
	Foreign  // it comes of something other than KV transfer

	// What its exception is.
	Interrupt      // it ends a process from outside, wherever that happens to be
	Relayed        // it only passes on that another process has died
	ReasonFollows  // its reason is on a later line
	TransportError // the transport's library refused a call

	InKVTransfer = InConnector | InTransfer | InScheduler
)

// Site is a set of places that log lines.
type Site struct {
	Name  *regexp.Regexp
	Scope Scope
	// Layer is positive for a transport, and lower the nearer that is to the wire.
	Layer int
	// Shows is what an error from there says of the engine.
	Shows model.Circumstances
}

// Region is a set of Python frames, by File, Function or both; or of native frames; or of exceptions.
type Region struct {
	File, Function *regexp.Regexp
	// Native has the group library or symbol, if it names the frame.
	Native    *regexp.Regexp
	Exception *regexp.Regexp
	Scope     Scope
	// With a Kind, a frame stands in for a missing heading.
	Kind  model.Kind
	Cause model.Cause

	program model.Circumstances
}

// Functions returns a pattern for exactly these names, which are separated by |.
func Functions(names string) *regexp.Regexp { return regexp.MustCompile("^(?:" + names + ")$") }

// Location is what one frame shows.
type Location struct {
	// Name is for people, and Line for a recording.
	Name, Line string
	Scope      Scope
	// Kind and Cause are those of the first of its regions that has any.
	Kind  model.Kind
	Cause model.Cause
	// Program is what the Sets of its regions show.
	Program model.Circumstances
}

// Site returns all that is known of a site.
func (t *Table) Site(name string) (known Site) {
	for _, s := range t.sites {
		if s.Name.MatchString(name) {
			known = Site{Scope: known.Scope | s.Scope, Layer: cmp.Or(known.Layer, s.Layer), Shows: known.Shows | s.Shows}
		}
	}
	return known
}

// Locate reads the match of a Frame rule.
func (t *Table) Locate(m *Match) Location {
	path, line, function := m.Group("file"), m.Group("line"), m.Group("function")
	for _, folder := range t.packages {
		if at := strings.LastIndex("/"+path, folder); at >= 0 {
			path = path[at+strings.Index(folder, "/"):]
			break
		}
	}
	at := Location{Name: fmt.Sprintf("%s (%s:%s)", function, path, line), Line: fmt.Sprintf(`File "%s", line %s%s in %s`, path, line, m.Group("comma"), function)}
	for _, r := range t.regions {
		if cmp.Or(r.File, r.Function) != nil && (r.Function == nil || r.Function.MatchString(function)) && (r.File == nil || r.File.MatchString("/"+path)) {
			at.Scope, at.Kind, at.Cause = at.Scope|r.Scope, cmp.Or(at.Kind, r.Kind), cmp.Or(at.Cause, r.Cause)
			at.Program |= r.program
		}
	}
	if at.Scope.Has(InWrapper) {
		at.Scope &= InWrapper | InEngine
	}
	return at
}

// LocateNative reads a line of a native backtrace. Libraries in wheels are stripped, so it may have no symbol.
func (t *Table) LocateNative(line string) (scope Scope, library, symbol string) {
	for _, r := range t.regions {
		if r.Native == nil {
			continue
		}
		if spans := r.Native.FindStringSubmatchIndex(line); spans != nil {
			scope |= r.Scope
			library = cmp.Or(library, string(r.Native.ExpandString(nil, "$library", line, spans)))
			symbol = cmp.Or(symbol, string(r.Native.ExpandString(nil, "$symbol", line, spans)))
		}
	}
	return scope, library, symbol
}

// Exception returns what a traceback's last line shows.
func (t *Table) Exception(text string) (scope Scope) {
	for _, r := range t.regions {
		if r.Exception != nil && r.Exception.MatchString(text) {
			scope |= r.Scope
		}
	}
	return scope
}
