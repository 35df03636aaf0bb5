package classify

import (
	"encoding/json"
	"maps"
	"regexp"
	"strconv"
	"strings"
)

// The keys that Python's formatters, Dynamo, journald and log shippers use.
var (
	messageKeys   = []string{"message", "msg", "log", "textPayload", "MESSAGE", "event", "line", "body", "stringValue"}
	tracebackKeys = []string{"exc_info", "exc_text", "exception", "traceback", "stack_trace"}
	nestingKeys   = []string{"_source", "jsonPayload", "fields", "kubernetes", "body"}
	statusKeys    = []string{"code", "status", "statusCode", "error"}
	// The title comes after the origin and the time, which it may seal.
	prefixKeys = []struct {
		field string
		keys  []string
	}{
		{"origin", []string{"pod_name", "podName", "pod", "hostname", "_HOSTNAME"}},
		{"time", []string{"time", "timestamp", "@timestamp", "asctime", "ts"}},
		{"pid", []string{"process", "pid", "_PID"}},
		{"title", []string{"vllm_process_name", "processName"}},
	}
)

var jsonMember = regexp.MustCompile(`^"\w+" ?: ?"`)

// jsonRecords returns the records of a list that stands on one line, as far as they are whole.
func jsonRecords(text string) (records []string) {
	if !strings.HasPrefix(text, `[{"`) {
		return nil
	}
	list := json.NewDecoder(strings.NewReader(text))
	_, err := list.Token()
	for err == nil {
		var record json.RawMessage
		if err = list.Decode(&record); err == nil {
			records = append(records, string(record))
		}
	}
	return records
}

// parseJSON reads a record of a JSON log into l, and returns its message and traceback.
func parseJSON(l *line, text string) (message string, ok bool) {
	// A record that was pretty-printed comes a member at a time.
	if jsonMember.MatchString(text) {
		text = "{" + strings.TrimRight(text, ", ") + "}"
	}
	var fields map[string]any
	if !strings.HasPrefix(text, "{") || json.NewDecoder(strings.NewReader(text)).Decode(&fields) != nil {
		return "", false
	}
	for _, key := range nestingKeys {
		if nested, ok := fields[key].(map[string]any); ok {
			maps.Copy(fields, nested)
		}
	}
	if message = firstText(fields, messageKeys); message == "" {
		return "", false
	}
	l.tags.seal()
	for _, prefix := range prefixKeys {
		if value := firstText(fields, prefix.keys); value != "" && (prefix.field != "pid" || strings.Trim(value, "0123456789") == "") {
			l.set(prefix.field, value)
		}
	}
	// A shipper's "level" is a guess from the stream. Python's formatters write "levelname", and Go's loggers "msg".
	if level, isPython := fields["levelname"].(string); isPython {
		l.set("level", level)
		l.set("site", loggerSite+firstText(fields, []string{"name"}))
	} else if fields["msg"] != nil && fields["level"] == "error" {
		l.level = levelError
	}
	l.status = firstText(fields, statusKeys)
	return message + "\n" + firstText(fields, tracebackKeys), true
}

func firstText(fields map[string]any, keys []string) string {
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
