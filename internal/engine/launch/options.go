package launch

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// This file parses options as argparse does, with the additions of the most lenient parser among the engines':
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/utils/argparse_utils.py#L113

// ValueKind is what follows a flag.
type ValueKind int

// Kinds of value. A Path is never published.
const (
	NoValue ValueKind = iota
	Number
	Name
	Names
	Path
	JSON
)

const (
	// maxNames is above the length of any real list of names.
	maxNames = 8
	// maxNumber is above any port, rank or size.
	maxNumber = 1<<16 - 1
	// maxKeyDepth is above any real nesting of dotted keys.
	maxKeyDepth = 16
	// invalid stands in for a value that cannot be read, and might be anything.
	invalid = "invalid"
)

// most is how many of a flag's values are kept.
func (k ValueKind) most() int {
	switch k {
	case NoValue:
		return 0
	case Names:
		return maxNames
	default:
		return 1
	}
}

// clean returns a value as it is kept, or nothing where it means "not set".
func (k ValueKind) clean(value string) string {
	trimmed := strings.TrimSpace(value)
	switch {
	case trimmed == "", trimmed == "None":
		return ""
	case k == Path:
		return value
	case k == JSON:
		return standardJSON(value)
	case k == Number:
		if n, err := strconv.Atoi(strings.ReplaceAll(trimmed, "_", "")); err == nil && n >= 0 && n <= maxNumber {
			return strconv.Itoa(n)
		}
		return invalid
	case strings.HasPrefix(trimmed, "-"):
		return invalid
	default:
		return model.CleanLabel(model.WithoutCredentials(trimmed))
	}
}

// Options are the values of the named flags that were given.
type Options map[string][]string

// Has reports whether a flag was given.
func (o Options) Has(flag string) bool {
	_, given := o[flag]
	return given
}

// Text returns a flag's first value, or nothing.
func (o Options) Text(flag string) string {
	if len(o[flag]) == 0 {
		return ""
	}
	return o[flag][0]
}

// Number returns a flag's value, or otherwise if it was not given or is no number.
func (o Options) Number(flag string, otherwise int) int {
	if n, err := strconv.Atoi(o.Text(flag)); err == nil {
		return n
	}
	return otherwise
}

func (o Options) set(flag string, kind ValueKind, values []string) {
	o[flag] = nil
	if kind == NoValue {
		return
	}
	for _, value := range values {
		value = kind.clean(value)
		if value != "" {
			o[flag] = append(o[flag], value)
		}
	}
	if len(o[flag]) == 0 {
		delete(o, flag)
	}
}

// parseOptions lets the last of a repeated flag win. Dotted keys, such as --flag.key=value, replace the JSON form as a whole.
func (s *Syntax) parseOptions(args []string) Options {
	found, dotted := Options{}, map[string]map[string]any{}
	for i := 0; i < len(args); i++ {
		key, inline, hasInline := strings.Cut(args[i], "=")
		name, keyPath, isDotted := strings.Cut(key, ".")
		if off, negated := strings.CutPrefix(strings.ReplaceAll(name, "_", "-"), "--no-"); negated {
			delete(found, off)
		}
		flag, known := s.lookup(name)
		if !known {
			continue
		}
		var values []string
		if hasInline {
			values = []string{inline}
		}
		for !hasInline && len(values) < flag.Takes.most() && i+1 < len(args) && !isFlag(args[i+1]) {
			i++
			values = append(values, args[i])
		}
		switch {
		case !isDotted:
			found.set(flag.Name, flag.Takes, values)
		case flag.Takes == JSON && len(values) == 1:
			if dotted[flag.Name] == nil {
				dotted[flag.Name] = map[string]any{}
			}
			setDotted(dotted[flag.Name], keyPath, values[0])
		}
	}
	for name, object := range dotted {
		found[name] = []string{jsonText(object)}
	}
	return found
}

// isFlag is false for a negative number, which argparse takes as a value.
func isFlag(arg string) bool {
	_, err := strconv.ParseFloat(arg, 64)
	return strings.HasPrefix(arg, "-") && err != nil
}

// setDotted sets the value at a path such as a.b.c. A path that ends in + takes a list, separated by commas.
func setDotted(object map[string]any, keyPath, text string) {
	var value any = text
	if trimmed, isList := strings.CutSuffix(keyPath, "+"); isList {
		var items []any
		for item := range strings.SplitSeq(text, ",") {
			items = append(items, item)
		}
		keyPath, value = trimmed, items
	} else if decoded := new(any); json.Unmarshal([]byte(standardJSON(text)), decoded) == nil {
		value = *decoded
	}
	keys := strings.SplitN(keyPath, ".", maxKeyDepth)
	for i := len(keys) - 1; i > 0; i-- {
		value = map[string]any{keys[i]: value}
	}
	object[keys[0]] = merged(object[keys[0]], value)
}

// merged joins objects and lists; anything else is replaced.
func merged(old, update any) any {
	switch update := update.(type) {
	case map[string]any:
		if object, ok := old.(map[string]any); ok {
			for key, value := range update {
				object[key] = merged(object[key], value)
			}
			return object
		}
	case []any:
		if list, ok := old.([]any); ok {
			return append(list, update...)
		}
	}
	return update
}
