package logs

import (
	"iter"
	"regexp"
	"strconv"
	"strings"
)

// dictItems yields the keys of a Python dict literal, with those values that are
// strings or numbers. It steps over strings, so that a request id cannot pose as a key.
func dictItems(text string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for {
			start := strings.IndexAny(text, `'"`)
			if start < 0 {
				return
			}
			key, rest, _ := cutQuoted(text[start:])
			var isKey bool
			if text, isKey = strings.CutPrefix(rest, ": "); !isKey {
				continue
			}
			value := leadingNumber(text)
			if strings.HasPrefix(text, "'") || strings.HasPrefix(text, `"`) {
				value, text, _ = cutQuoted(text)
			}
			if !yield(key, value) {
				return
			}
		}
	}
}

func leadingNumber(text string) string {
	return text[:len(text)-len(strings.TrimLeft(text, "0123456789."))]
}

// keysOnly drops the values from a message about kv_transfer_params, which a client chose.
func keysOnly(message string) string {
	lead, dict, _ := strings.Cut(message, "{")
	var keys []string
	for key := range dictItems(dict) {
		if identifier.MatchString(key) {
			keys = append(keys, "'"+key+"': …")
		}
	}
	return lead + "{" + strings.Join(keys, ", ") + "}"
}

var identifier = regexp.MustCompile(`^\w{1,40}$`)

// figure reads "name=1.5" from vLLM's periodic line, or "'name': 1.5" under MultiConnector.
// The start of the name is enough.
func figure(message, name string) (float64, bool) {
	_, rest, _ := strings.Cut(message, name)
	_, rest, _ = strings.Cut(strings.Replace(rest[:min(len(rest), 64)], ":", "=", 1), "=")
	rest = strings.TrimPrefix(strings.TrimSpace(rest), "np.float64(")
	value, err := strconv.ParseFloat(leadingNumber(rest), 64)
	return value, err == nil
}

// exceptionLine matches the last line of a traceback, also behind an unknown prefix.
var exceptionLine = regexp.MustCompile(`(?:^|[\s\a|:\]=+>])((?:\w+\.)*(?:\w*Error|\w*Exception|zmq\.error\.\w+))(?::\s|:?$)`)

// cutException returns the exception that a message ends a traceback with, and its class.
func cutException(message string) (exception, class string, ok bool) {
	at := exceptionLine.FindStringSubmatchIndex(message[:min(len(message), maxPrefixBytes)])
	if at == nil {
		return "", "", false
	}
	// The source lines in a traceback mention exceptions too.
	if lead := message[:at[2]]; echoes(lead) || namesRequest(lead) || strings.Contains(lead, "raise ") || strings.Contains(lead, "except ") {
		return "", "", false
	}
	return message[at[2]:], message[at[2]:at[3]], true
}
