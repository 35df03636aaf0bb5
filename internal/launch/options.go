package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Names of the flags that are kept.
const (
	flagModel         = "model"
	flagServedName    = "served-model-name"
	flagConfig        = "config"
	flagPort          = "port"
	flagUDS           = "uds"
	flagCertFile      = "ssl-certfile"
	flagHeadless      = "headless"
	flagGRPC          = "grpc"
	flagTP            = "tensor-parallel-size"
	flagPP            = "pipeline-parallel-size"
	flagDP            = "data-parallel-size"
	flagDPLocal       = "data-parallel-size-local"
	flagDPRank        = "data-parallel-rank"
	flagDPStartRank   = "data-parallel-start-rank"
	flagDPHybrid      = "data-parallel-hybrid-lb"
	flagDPMultiPort   = "data-parallel-multi-port-external-lb"
	flagNodeRank      = "node-rank"
	flagKVConfig      = "kv-transfer-config"
	flagDynamoMode    = "disaggregation-mode"
	flagDynamoPrefill = "is-prefill-worker"
	flagDynamoDecode  = "is-decode-worker"
	flagDynamoConnect = "connector"
)

type flagSpec struct {
	name, short string
	// abbreviation is the shortest prefix that argparse would take for it.
	abbreviation string
	// values is the most values that are kept.
	values int
}

var flagSpecs = []flagSpec{
	{name: flagModel, values: 1},
	{name: flagServedName, abbreviation: "served", values: 1},
	{name: flagConfig, values: 1},
	{name: flagPort, abbreviation: "por", values: 1},
	{name: flagUDS, values: 1},
	{name: flagCertFile, abbreviation: "ssl-certf", values: 1},
	{name: flagHeadless},
	{name: flagGRPC},
	{name: flagTP, short: "-tp", abbreviation: "tensor", values: 1},
	{name: flagPP, short: "-pp", abbreviation: "pipeline", values: 1},
	{name: flagDP, short: "-dp", values: 1},
	{name: flagDPLocal, short: "-dpl", values: 1},
	{name: flagDPRank, short: "-dpn", values: 1},
	{name: flagDPStartRank, short: "-dpr", values: 1},
	{name: flagDPHybrid, short: "-dph"},
	{name: flagDPMultiPort, short: "-dpm"},
	{name: flagNodeRank, short: "-r", values: 1},
	{name: flagKVConfig, abbreviation: "kv-t", values: 1},
	{name: flagDynamoMode, values: 1},
	{name: flagDynamoPrefill},
	{name: flagDynamoDecode},
	{name: flagDynamoConnect, values: 8},
}

func lookupFlag(arg string) (flagSpec, bool) {
	name, long := strings.CutPrefix(arg, "--")
	name = strings.ReplaceAll(name, "_", "-")
	for _, spec := range flagSpecs {
		abbreviated := spec.abbreviation != "" && strings.HasPrefix(name, spec.abbreviation) && strings.HasPrefix(spec.name, name)
		if long && (name == spec.name || abbreviated) || spec.short != "" && arg == spec.short {
			return spec, true
		}
	}
	return flagSpec{}, false
}

// options are the values of the named flags that were given.
type options map[string][]string

// parseOptions follows vLLM's parser: the last of a repeated flag wins, and
// dotted keys replace the JSON form as a whole.
func parseOptions(args []string) options {
	found, dotted := options{}, map[string]any{}
	for i := 0; i < len(args); i++ {
		key, inline, hasInline := strings.Cut(args[i], "=")
		flag, keyPath, isDotted := strings.Cut(key, ".")
		spec, known := lookupFlag(flag)
		if !known {
			continue
		}
		var values []string
		if hasInline {
			values = []string{inline}
		}
		for !hasInline && len(values) < spec.values && i+1 < len(args) && !isFlag(args[i+1]) {
			i++
			values = append(values, args[i])
		}
		switch {
		case !isDotted:
			found[spec.name] = values
		case spec.name == flagKVConfig && len(values) == 1:
			setDotted(dotted, keyPath, values[0])
		}
	}
	if len(dotted) > 0 {
		found.setJSON(flagKVConfig, dotted)
	}
	return found
}

func isFlag(arg string) bool {
	_, err := strconv.ParseFloat(arg, 64)
	return strings.HasPrefix(arg, "-") && err != nil
}

// maxKeyDepth is above any real nesting of dotted keys.
const maxKeyDepth = 16

func setDotted(object map[string]any, keyPath, text string) {
	var value any = text
	if trimmed, isList := strings.CutSuffix(keyPath, "+"); isList {
		var items []any
		for item := range strings.SplitSeq(text, ",") {
			items = append(items, item)
		}
		keyPath, value = trimmed, items
	} else if decoded := new(any); json.Unmarshal([]byte(text), decoded) == nil {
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

// addFile fills in, from a YAML file, the flags that the command line lacks.
func (o options) addFile(path string, readFile func(string) ([]byte, error)) error {
	content, err := readFile(path)
	if err != nil {
		return fmt.Errorf("its --config file cannot be read: %w", err)
	}
	// Nodes, because Python takes the repeated keys that decoding to a map refuses.
	var document yaml.Node
	if yaml.Unmarshal(content, &document) != nil || len(document.Content) != 1 || document.Content[0].Kind != yaml.MappingNode {
		return errors.New("its --config file is not a YAML mapping") // the parser's message could quote a secret
	}
	fromFile := options{}
	for pairs := document.Content[0].Content; len(pairs) >= 2; pairs = pairs[2:] {
		var value any
		if spec, known := lookupFlag("--" + pairs[0].Value); known && pairs[1].Decode(&value) == nil {
			fromFile.setYAML(spec, value)
		}
	}
	for name, values := range fromFile {
		if !o.has(name) {
			o[name] = values
		}
	}
	return nil
}

func (o options) setYAML(spec flagSpec, value any) {
	switch value := value.(type) {
	case nil:
	case bool:
		if value {
			o[spec.name] = nil
		}
	case map[string]any:
		o.setJSON(spec.name, value)
	case []any:
		o[spec.name] = nil
		for _, item := range value[:min(len(value), spec.values)] {
			o[spec.name] = append(o[spec.name], fmt.Sprint(item))
		}
	default:
		o[spec.name] = []string{fmt.Sprint(value)}
	}
}

func (o options) setJSON(flag string, object map[string]any) {
	text, _ := json.Marshal(object) // on failure the empty text is reported as bad JSON
	o[flag] = []string{string(text)}
}

func (o options) has(flag string) bool {
	_, given := o[flag]
	return given
}

func (o options) text(flag string) string {
	if len(o[flag]) == 0 {
		return ""
	}
	return o[flag][0]
}

func (o options) number(flag string, otherwise int) int {
	if n, err := strconv.Atoi(strings.TrimSpace(o.text(flag))); err == nil && n >= 0 {
		return n
	}
	return otherwise
}
