package deploy

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/kvscope/kvscope/internal/config"
)

func TestChartRefusesTheConfigsThatKvscopeDoes(t *testing.T) {
	for text, good := range map[string]bool{
		`{thresholds: {short_prompt_tokens: 1000000, partial_share: 25%, failed_share: 0.1}, mute: [tcp_fallback, blocks_stranded/undetermined], ` +
			`engines: [{match: {labels: "a=b,c in (d,e),!f", pool: "llm/*"}, role: Decode, port: 8200, mute: [link_unhealthy]}, {match: {labels: {a.io/b: c}}, ignore: true}], ` +
			`log_patterns: [{regex: 'lost (?P<peer>\S+)', kind: transfer_failed, cause: own_cause}]}`: true,
		`{treshold: {}}`:                                                             false,
		`{thresholds: {partial_share: 25}}`:                                          false,
		`{thresholds: {min_requests: 1}}`:                                            false,
		`{mute: [transfer_stoped]}`:                                                  false,
		`{engines: [{role: decode}]}`:                                                false,
		`{engines: [{match: {name: a}, role: decoder}]}`:                             false,
		`{engines: [{match: {name: a}, mute: [nothing]}]}`:                           false,
		`{engines: [{match: {labels: "a: b"}}]}`:                                     false,
		`{log_patterns: [{regex: "(", kind: transfer_failed, cause: a}]}`:            false,
		`{log_patterns: [{regex: "a", kind: failed, cause: a}]}`:                     false,
		`{log_patterns: [{regex: "a", kind: transfer_failed, cause: tcp_fallback}]}`: false,
	} {
		_, refusal := config.Parse([]byte(text))
		m, err := template(t, "--values="+write(t, t.TempDir()+"/values.yaml", "config: "+text))
		if (refusal == nil) != good || (err == nil) != good {
			t.Errorf("%s\nkvscope: %v\nthe chart: %v", text, refusal, err)
		} else if good {
			_, err = config.Parse([]byte(objects[struct{ Data map[string]string }](t, manifest(m), "ConfigMap")[0].Data["kvscope.yml"]))
			must(t, err)
		}
	}
}

type schema struct {
	Ref         string `json:"$ref"`
	Properties  map[string]*schema
	Items       *schema
	Definitions map[string]*schema
}

func TestSchemaHasEveryKeyOfTheConfig(t *testing.T) {
	var root schema
	must(t, json.Unmarshal([]byte(read(t, chart+"/values.schema.json")), &root))
	var compare func(reflect.Type, *schema)
	compare = func(kind reflect.Type, s *schema) {
		if s.Ref != "" {
			s = root.Definitions[s.Ref[len("#/definitions/"):]]
		}
		if kind.Kind() == reflect.Slice {
			compare(kind.Elem(), s.Items)
		}
		if kind.Kind() != reflect.Struct {
			return
		}
		var keys []string
		for field := range kind.Fields() {
			key := field.Tag.Get("yaml")
			if key != "" {
				keys = append(keys, key)
			}
			if s.Properties[key] != nil {
				compare(field.Type, s.Properties[key])
			}
		}
		slices.Sort(keys)
		if got := slices.Sorted(maps.Keys(s.Properties)); !slices.Equal(got, keys) {
			t.Errorf("the schema of %s has %v, want %v", kind, got, keys)
		}
	}
	compare(reflect.TypeFor[config.Config](), root.Properties["config"])
}
