package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/config/yamlsize"
	"github.com/kvscope/kvscope/internal/model"
)

// decode reads YAML strictly, and says what is wrong in the operator's terms.
func decode(content []byte, into any) error {
	err := checkDocuments(content)
	if err == nil {
		decoder := yaml.NewDecoder(bytes.NewReader(content))
		decoder.KnownFields(true)
		err = decoder.Decode(into)
		if err == nil || errors.Is(err, io.EOF) {
			return nil
		}
		err = plainError(err)
	}
	const maxMessageBytes = 4 << 10
	message := model.CleanText(err.Error(), maxMessageBytes)
	if before, _, found := bytes.Cut(content, []byte("\u00a0")); found {
		message += fmt.Sprintf(" (line %d has a non-breaking space: type it anew)", 1+bytes.Count(before, []byte("\n")))
	}
	return errors.New(message)
}

// checkDocuments finds what decoding passes over: later documents, and empty values.
func checkDocuments(content []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for first := true; ; first = false {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return plainError(err)
		case isNull(document.Content[0]):
		case !first:
			return errors.New("there is a second YAML document after ---; put all settings in one")
		default:
			if err := yamlsize.Check(&document); err != nil {
				return err
			}
			if err := cmp.Or(checkRepeats(&document), checkFilled(document.Content[0])); err != nil {
				return err
			}
		}
	}
}

// checkRepeats stops at the first repeated key. The library would word an error for every pair of them.
func checkRepeats(node *yaml.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if line, repeated := lines[child.Value]; repeated {
				return fmt.Errorf("line %d: mapping key %q already defined at line %d", child.Line, child.Value, line)
			}
			lines[child.Value] = child.Line
		}
		if err := checkRepeats(child); err != nil {
			return err
		}
	}
	return nil
}

// sections may be empty, as they are when their entries are commented out.
var sections = []string{"thresholds", "mute", "engines", "log_patterns"}

// checkFilled refuses an empty value. It is often an unset template variable,
// and in a match it would select every engine.
func checkFilled(node *yaml.Node) error {
	for i, child := range node.Content {
		switch {
		case !isNull(child):
			if err := checkFilled(child); err != nil {
				return err
			}
		case node.Kind == yaml.SequenceNode || i%2 == 0:
			return fmt.Errorf("line %d: an entry is empty: fill it in or remove it", child.Line)
		case !slices.Contains(sections, node.Content[i-1].Value):
			key := node.Content[i-1]
			return fmt.Errorf("line %d: %s has no value: give one or remove the key", key.Line, key.Value)
		}
	}
	return nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

const unknownKeyFormat = "unknown key %q: the keys here are %s"

var (
	unknownKey = regexp.MustCompile(`(?s)field (.*) not found in type (\S+)`)
	wrongShape = regexp.MustCompile(`(?s)cannot unmarshal .* into (\[\])?(\S+)`)
	knownKeys  = map[string]string{
		"config.Config":     "thresholds, mute, engines and log_patterns",
		"config.logPattern": "regex, kind, cause, summary and remedy",
		"config.rule":       "match, role, pool, thresholds, mute, port, scheme and ignore",
		"config.selector":   "name, model, pool, namespace and labels",
	}
)

// plainError rewords the YAML library's messages, which speak of Go types.
func plainError(err error) error {
	typeErr, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return fmt.Errorf("not valid YAML (indent with spaces, and quote a value that starts with *): %w", err)
	}
	messages := slices.Clone(typeErr.Errors)
	for i, message := range messages {
		if m := unknownKey.FindStringSubmatch(message); m != nil {
			messages[i] = strings.Replace(message, m[0], fmt.Sprintf(unknownKeyFormat, m[1], knownKeys[m[2]]), 1)
		} else if m := wrongShape.FindStringSubmatch(message); m != nil {
			wanted := "a single value"
			if m[1] != "" {
				wanted = "a list, with - before each entry"
			} else if m[2] == "bool" {
				wanted = "true or false"
			} else if keys, isMapping := knownKeys[m[2]]; isMapping {
				wanted = "a mapping with the keys " + keys
			}
			messages[i] = strings.Replace(message, m[0], "expected "+wanted, 1)
		}
	}
	return errors.New(strings.Join(messages, "; "))
}
