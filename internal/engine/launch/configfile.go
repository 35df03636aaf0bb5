package launch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/config/yamlsize"
	"github.com/kvscope/kvscope/internal/model"
)

// fileArguments turns the named settings of a --config file into arguments.
// The server puts them before those of its command line, and parses all as one:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/utils/argparse_utils.py#L525
func (s *Syntax) fileArguments(path string, readFile func(string) ([]byte, error)) ([]string, error) {
	keys, values, err := readMapping(path, readFile)
	if err != nil {
		return nil, fmt.Errorf("its --config file %w", err)
	}
	var args []string
	for _, key := range keys {
		flag, _, _ := strings.Cut(key, ".")
		if _, known := s.lookup("--" + flag); known {
			args = append(args, arguments(key, pythonValue(values[key]))...)
		}
	}
	return args, nil
}

// fileVariables returns the fileSettings that are set in a file, as variables. A file that cannot be read sets none.
func (s *Syntax) fileVariables(environ []string, readFile func(string) ([]byte, error)) (variables []string) {
	for _, setting := range s.fileSettings {
		for _, variable := range environ {
			path, namesFile := strings.CutPrefix(variable, setting.fileVariable+"=")
			if !namesFile {
				continue
			}
			if _, values, _ := readMapping(path, readFile); values[setting.key] != nil {
				variables = append(variables, setting.variable+"="+model.CleanLabel(fmt.Sprint(pythonValue(values[setting.key]))))
			}
		}
	}
	return variables
}

// readMapping reads a YAML file's top level. Its error follows the file's name in a sentence.
func readMapping(path string, readFile func(string) ([]byte, error)) (keys []string, values map[string]*yaml.Node, err error) {
	content, err := readFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot be read: %w", err)
	}
	// Python allows repeated keys, and decoding into a Go map does not. So this decodes into nodes.
	var document yaml.Node
	err = yaml.Unmarshal(content, &document)
	if err != nil || len(document.Content) != 1 || document.Content[0].Kind != yaml.MappingNode {
		return nil, nil, errors.New("is not a YAML mapping") // the parser's message could quote a secret
	}
	if err := yamlsize.Check(&document); err != nil {
		return nil, nil, fmt.Errorf("is too large: %w", err)
	}
	keys, values = members(document.Content[0])
	return keys, values, nil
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

// members returns a mapping's keys in order. The last of a repeated key wins, and any key wins over a merged one.
func members(mapping *yaml.Node) (keys []string, values map[string]*yaml.Node) {
	values = map[string]*yaml.Node{}
	var add func(node *yaml.Node)
	add = func(node *yaml.Node) {
		node = cmp.Or(node.Alias, node)
		if node.Kind == yaml.SequenceNode {
			for _, merged := range slices.Backward(node.Content) {
				add(merged)
			}
			return
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if pair[0].Tag == mergeTag {
				add(pair[1])
			}
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if key := pair[0].Value; pair[0].Tag != mergeTag {
				if values[key] == nil {
					keys = append(keys, key)
				}
				values[key] = pair[1]
			}
		}
	}
	add(mapping)
	return keys, values
}

const mergeTag = "!!merge"

var oldBooleans = map[string]bool{"yes": true, "on": true, "no": false, "off": false}

// pythonValue follows Python, which reads YAML 1.1, as far as JSON can hold the result.
func pythonValue(node *yaml.Node) (value any) {
	node = cmp.Or(node.Alias, node)
	switch node.Kind {
	case yaml.MappingNode:
		object := map[string]any{}
		keys, values := members(node)
		for _, key := range keys {
			object[key] = pythonValue(values[key])
		}
		return object
	case yaml.SequenceNode:
		list := []any{}
		for _, item := range node.Content {
			list = append(list, pythonValue(item))
		}
		return list
	default:
		if truth, is := oldBooleans[strings.ToLower(node.Value)]; is && node.Style == 0 {
			return truth
		}
		err := node.Decode(&value)
		if err != nil || node.ShortTag() == "!!timestamp" || jsonText(value) == invalid {
			return node.Value
		}
		return value
	}
}
