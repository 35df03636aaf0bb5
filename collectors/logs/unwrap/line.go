// Package unwrap turns the bytes of a log into messages. It takes off what container runtimes,
// log shippers, terminals and loggers have put around each, and notes what that says of its writer.
package unwrap

import (
	"strings"
	"time"
)

// Line is a message, with what its wrappers said of it.
type Line struct {
	Message string
	Source  Source
	Level   Level
	// Time is when it was written, or when it arrived if no wrapper says. Stamp is set only by a container's runtime.
	Time, Stamp time.Time
	// Clock is the time as the logger printed it, which every line of one record repeats.
	Clock string
	// Status is what a JSON record says, beside its message, of how a request ended.
	Status string
	// Logged is set if a logger gave it a level, and Follows for the later lines of a JSON record.
	Logged, Follows bool
	// FrontEnd and Engine say whose process tags stand before it. It has both where two
	// processes wrote their tags at once, or where one was forked from the other.
	FrontEnd, Engine bool
	Stderr, Old      bool
	// pastTags is set once anything but a tag has followed the front end's. A later tag may be a client's text.
	pastTags bool
}

// Source tells apart the writers whose lines interleave. Any part may be unknown.
type Source struct {
	// Origin is the pod, container, host or task.
	Origin, PID string
	// Rank is the data-parallel one.
	Rank string
	// Site is the place in the program that logged it: a file and line, a logger's name or a thread.
	Site string
}

// Process leaves out what differs between the lines of one process.
func (s Source) Process() Source { return Source{Origin: s.Origin, PID: s.PID} }

// Level is a line's severity.
type Level int

// A line that gives no level counts as a warning.
const (
	Info Level = iota - 1
	Warning
	Error
)

// set takes note of one field of a wrapper.
func (l *Line) set(field, value string) {
	// What stands behind the front end's tag may be a client's, and must not move the line to another pod or time.
	if value == "" || l.FrontEnd && (field == "origin" || field == "time") {
		return
	}
	switch field {
	case "origin":
		l.Source.Origin = word(strings.TrimPrefix(l.Source.Origin+"/"+value, "/"))
	case "pid":
		// Processes write their tag and their text separately, so of two tags the last is right.
		l.Source.PID = word(value)
	case "rank":
		l.Source.Rank = word(value)
	case "site":
		l.Source.Site = word(value)
	case "clock":
		l.Clock = strings.Clone(value)
	case "level":
		l.Level, l.Logged = levels[strings.ToUpper(value)], true
	case "time":
		if written, ok := parseTime(value); ok {
			l.Time = written
		}
	}
}

var levels = map[string]Level{
	"TRACE": Info, "DEBUG": Info, "DIAG": Info, "INFO": Info, "I": Info,
	"ERROR": Error, "CRITICAL": Error, "FATAL": Error, "E": Error, "F": Error,
}

// word returns a bounded copy of text that can stand between brackets when the line is written again.
func word(text string) string {
	const maxBytes = 150
	clean := []byte(text[max(0, len(text)-maxBytes):])
	for i, b := range clean {
		if b <= ' ' || b > '~' || b == '[' || b == ']' || b == '(' || b == ')' {
			clean[i] = '_'
		}
	}
	return string(clean)
}

// parseTime reads a time that has a zone. Any other could be off by hours.
func parseTime(text string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}
