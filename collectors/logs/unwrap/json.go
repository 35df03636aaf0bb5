package unwrap

import (
	"encoding/json"
	"maps"
	"regexp"
	"strconv"
	"strings"
)

// PythonLogger begins the site of a record that one of Python's JSON formatters wrote. The logger's name follows.
const PythonLogger = "logger:"

// The keys that Python's formatters, Dynamo, journald and log shippers use.
var (
	messageKeys   = []string{"message", "msg", "log", "textPayload", "MESSAGE", "event", "line", "body", "stringValue"}
	tracebackKeys = []string{"exc_info", "exc_text", "exception", "traceback", "stack_trace"}
	nestingKeys   = []string{"_source", "jsonPayload", "fields", "kubernetes", "body"}
	statusKeys    = []string{"code", "status", "statusCode", "error"}
	originKeys    = []string{"pod_name", "podName", "pod", "hostname", "_HOSTNAME"}
	timeKeys      = []string{"time", "timestamp", "@timestamp", "asctime", "ts"}
	pidKeys       = []string{"process", "pid", "_PID"}
)

var jsonMember = regexp.MustCompile(`^"\w+" ?: ?"`)

// jsonRecord returns the fields of a JSON record that has a message, or nil.
func jsonRecord(text string) map[string]any {
	// A record that was pretty-printed comes a member at a time.
	if jsonMember.MatchString(text) {
		text = "{" + strings.TrimRight(text, ", ") + "}"
	}
	if !strings.HasPrefix(text, "{") {
		return nil
	}
	var fields map[string]any
	_ = json.NewDecoder(strings.NewReader(text)).Decode(&fields) // what is not JSON leaves no fields
	for _, key := range nestingKeys {
		if nested, ok := fields[key].(map[string]any); ok {
			maps.Copy(fields, nested)
		}
	}
	if firstText(fields, messageKeys...) == "" {
		return nil
	}
	return fields
}

// parseJSON calls yield with each line of a record's message and traceback.
func (p *Parser) parseJSON(l Line, fields map[string]any, wrappersLeft int, yield func(Line)) {
	l.pastTags, l.Status = l.FrontEnd, firstText(fields, statusKeys...)
	l.set("origin", firstText(fields, originKeys...))
	l.set("time", firstText(fields, timeKeys...))
	if pid := firstText(fields, pidKeys...); strings.Trim(pid, "0123456789") == "" {
		l.set("pid", pid)
	}
	p.setTitle(&l, firstText(fields, p.TitleKeys...))
	text := string(appendPlain(nil, []byte(firstText(fields, messageKeys...)+"\n"+firstText(fields, tracebackKeys...))))

	// Only Python's formatters write "levelname". Their message has no more prefixes.
	if level, isPython := fields["levelname"].(string); isPython {
		l.set("level", level)
		l.set("site", PythonLogger+firstText(fields, "name"))
		for row := range strings.SplitSeq(text, "\n") {
			p.parseLine(l, row, 0, yield)
			l.Follows = true
		}
		return
	}
	// A shipper's message holds whole lines of a log, and its "level" is a guess from the stream. Go's loggers write "msg".
	if fields["msg"] != nil && fields["level"] == "error" {
		l.Level = Error
	}
	p.parse(l, text, wrappersLeft, yield)
}

func firstText(fields map[string]any, keys ...string) string {
	for _, key := range keys {
		switch value := fields[key].(type) {
		case string:
			return value
		case float64:
			return strconv.FormatFloat(value, 'f', -1, 64)
		case []any:
			return joinList(value)
		}
	}
	return ""
}

// joinList reads a traceback's lines, or the bytes that journald gives for a line with colours.
func joinList(items []any) string {
	var text []byte
	for _, item := range items {
		switch item := item.(type) {
		case string:
			text = append(append(text, item...), '\n')
		case float64:
			text = append(text, byte(item))
		}
	}
	return string(text)
}
