package vllm

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
)

// Names of the flags that are kept.
const (
	flagModel         = "model"
	flagServedName    = "served-model-name"
	flagConfig        = "config"
	flagPort          = "port"
	flagHost          = "host"
	flagDPAddress     = "data-parallel-address"
	flagMaster        = "master-addr"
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
	flagDPExternal    = "data-parallel-external-lb"
	flagNodes         = "nnodes"
	flagNodeRank      = "node-rank"
	flagKVConfig      = "kv-transfer-config"
	flagDynamoMode    = "disaggregation-mode"
	flagDynamoPrefill = "is-prefill-worker"
	flagDynamoDecode  = "is-decode-worker"
	flagDynamoConnect = "connector"
)

// valueKind is what follows a flag.
type valueKind int

const (
	noValue valueKind = iota
	numberValue
	nameValue
	nameValues
	pathValue
	jsonValue
)

const (
	maxNames = 8
	// maxNumber is above any port, rank or size.
	maxNumber = 1<<16 - 1
	// invalid stands in for a value that cannot be read, and might be anything.
	invalid = "invalid"
)

type flagSpec struct {
	name, short string
	// abbreviation is the shortest prefix that argparse would take for it.
	abbreviation string
	takes        valueKind
}

var flagSpecs = append([]flagSpec{
	{name: flagModel, takes: nameValue},
	{name: flagServedName, abbreviation: "served", takes: nameValue},
	{name: flagConfig, takes: pathValue},
	{name: flagPort, abbreviation: "por", takes: numberValue},
	{name: flagHost, takes: nameValue},
	{name: flagUDS, takes: pathValue},
	{name: flagCertFile, abbreviation: "ssl-certf", takes: pathValue},
	{name: flagHeadless},
	{name: flagGRPC},
	{name: flagTP, short: "-tp", abbreviation: "tensor", takes: numberValue},
	{name: flagPP, short: "-pp", abbreviation: "pipeline", takes: numberValue},
	{name: flagDP, short: "-dp", takes: numberValue},
	{name: flagDPLocal, short: "-dpl", takes: numberValue},
	{name: flagDPRank, short: "-dpn", takes: numberValue},
	{name: flagDPStartRank, short: "-dpr", takes: numberValue},
	{name: flagDPHybrid, short: "-dph"},
	{name: flagDPMultiPort, short: "-dpm"},
	{name: flagDPExternal, short: "-dpe"},
	{name: flagDPAddress, short: "-dpa", takes: nameValue},
	{name: flagMaster, takes: nameValue},
	{name: flagNodes, short: "-n", takes: numberValue},
	{name: flagNodeRank, short: "-r", takes: numberValue},
	{name: flagKVConfig, abbreviation: "kv-t", takes: jsonValue},
	{name: flagDynamoMode, takes: nameValue},
	{name: flagDynamoPrefill},
	{name: flagDynamoDecode},
	{name: flagDynamoConnect, takes: nameValues},
}, setupFlags...)

// most is how many of a flag's values are kept.
func (k valueKind) most() int {
	switch k {
	case noValue:
		return 0
	case nameValues:
		return maxNames
	default:
		return 1
	}
}

// clean returns a value as it is kept, or nothing where vLLM takes it as not set.
func (k valueKind) clean(value string) string {
	trimmed := strings.TrimSpace(value)
	switch {
	case trimmed == "", trimmed == "None":
		return ""
	case k == pathValue:
		return value
	case k == jsonValue:
		return standardJSON(value)
	case k == numberValue:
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
	found, dotted := options{}, map[string]map[string]any{}
	for i := 0; i < len(args); i++ {
		key, inline, hasInline := strings.Cut(args[i], "=")
		flag, keyPath, isDotted := strings.Cut(key, ".")
		if name, negated := strings.CutPrefix(strings.ReplaceAll(flag, "_", "-"), "--no-"); negated {
			delete(found, name)
		}
		spec, known := lookupFlag(flag)
		if !known {
			continue
		}
		var values []string
		if hasInline {
			values = []string{inline}
		}
		for !hasInline && len(values) < spec.takes.most() && i+1 < len(args) && !isFlag(args[i+1]) {
			i++
			values = append(values, args[i])
		}
		switch {
		case !isDotted:
			found.set(spec.name, spec.takes, values)
		case spec.takes == jsonValue && len(values) == 1:
			if dotted[spec.name] == nil {
				dotted[spec.name] = map[string]any{}
			}
			setDotted(dotted[spec.name], keyPath, values[0])
		}
	}
	for flag, object := range dotted {
		found[flag] = []string{jsonText(object)}
	}
	return found
}

func (o options) set(flag string, kind valueKind, values []string) {
	o[flag] = nil
	if kind == noValue {
		return
	}
	for _, value := range values {
		if value = kind.clean(value); value != "" {
			o[flag] = append(o[flag], value)
		}
	}
	if len(o[flag]) == 0 {
		delete(o, flag)
	}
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
	if n, err := strconv.Atoi(o.text(flag)); err == nil {
		return n
	}
	return otherwise
}
