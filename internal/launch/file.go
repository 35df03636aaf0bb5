package launch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// fileArguments turns the named settings of a --config file into arguments.
// vLLM puts them before the command line's, and parses all as one.
func fileArguments(path string, readFile func(string) ([]byte, error)) ([]string, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("its --config file cannot be read: %w", err)
	}
	// Nodes, because Python takes the repeated keys that decoding to a map refuses.
	var document yaml.Node
	if yaml.Unmarshal(content, &document) != nil || len(document.Content) != 1 || document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("its --config file is not a YAML mapping") // the parser's message could quote a secret
	}
	readOldBooleans(&document)

	var args []string
	for pair := range slices.Chunk(document.Content[0].Content, 2) {
		key := pair[0].Value
		flag, _, _ := strings.Cut(key, ".")
		if _, known := lookupFlag("--" + flag); !known {
			continue
		}
		var value any
		if pair[1].Decode(&value) != nil {
			value = invalid
		}
		args = append(args, arguments(key, value)...)
	}
	return args, nil
}

func arguments(key string, value any) []string {
	switch value := value.(type) {
	case nil:
		return []string{"--" + key, "None"}
	case bool:
		if !value && !strings.Contains(key, ".") {
			return []string{"--no-" + key}
		}
		return []string{"--" + key + "=" + fmt.Sprint(value)}
	case map[string]any:
		return []string{"--" + key, jsonText(value)}
	case []any:
		if len(value) == 0 {
			return nil
		}
		args := []string{"--" + key}
		for _, item := range value {
			args = append(args, fmt.Sprint(item))
		}
		return args
	default:
		return []string{"--" + key + "=" + fmt.Sprint(value)}
	}
}

var oldBooleans = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

// readOldBooleans follows Python, which reads YAML 1.1.
func readOldBooleans(node *yaml.Node) {
	if value, is := oldBooleans[strings.ToLower(node.Value)]; is && node.Kind == yaml.ScalarNode && node.Style == 0 {
		node.Tag, node.Value = "!!bool", value
	}
	for _, child := range node.Content {
		readOldBooleans(child)
	}
}
