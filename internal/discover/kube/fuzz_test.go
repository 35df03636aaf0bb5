package kube

import (
	"strings"
	"testing"
	"unicode"

	"github.com/kvscope/kvscope/internal/model"
)

// FuzzAnnotations wants a bad annotation to set nothing, to be named, and to leave the others in force.
func FuzzAnnotations(f *testing.F) {
	names := []string{"role", "pool", "port", "scheme", "ignore", "thresholds", "other"}
	for i, value := range []string{" Decode\n", "qwen", "8200", "HTTPS", "True", "{partial_share: 20%, min_requests: 4}", ""} {
		f.Add(uint8(i), value)
	}
	f.Add(uint8(5), "{"+strings.Repeat("a,", 2000)+"}")
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		key, from := "kvscope.io/"+names[int(which)%len(names)], &apiPod{}
		from.Annotations = map[string]string{"kvscope.io/pool": "good"}
		from.Annotations[key] = value
		pod := strip(from)
		if pod.Pool != model.CleanLabel(pod.Pool) || key != "kvscope.io/pool" && pod.Pool != "good" || pod.Access.Port < 0 || pod.Access.Port > 65535 {
			t.Errorf("got %+v", pod)
		}
		if pod.Problem == nil {
			return
		}
		if text := pod.Problem.Error(); !strings.HasPrefix(text, key) || len(text) > 600 || strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("the problem is %q", text)
		}
		if pod.Role != "" || pod.Access != (model.Access{}) || len(pod.Thresholds) > 0 {
			t.Errorf("%v, and yet %+v", pod.Problem, pod)
		}
	})
}

func TestLongAnnotationNamesTheLimit(t *testing.T) {
	if err := new(Pod).annotate(annotationPool, strings.Repeat("x", maxAnnotationBytes+1)); err == nil || !strings.Contains(err.Error(), "4 KiB") {
		t.Errorf("got %v", err)
	}
}

// FuzzContainerSpec wants no variable's value published unless the spec's own text asks for it.
func FuzzContainerSpec(f *testing.F) {
	f.Add("vllm serve m --port $(PORT) -tp ${TP:-2}", "82$$0$(TP)")
	f.Fuzz(func(t *testing.T, script, port string) {
		from := &apiPod{}
		from.Spec.Containers = []apiContainer{{
			Command: []string{"sh", "-c", script},
			Env:     []apiVariable{{Name: "HF_TOKEN", Value: "SECRET"}, {Name: "TP", Value: "4"}, {Name: "PORT", Value: port}},
		}}
		pod := strip(from)
		command := pod.Containers[0].Command
		if command == nil {
			return
		}
		published, asked := strings.Join(append(command.Argv, command.Environ...), " "), script+port
		if strings.ContainsFunc(published, unicode.IsControl) || strings.Contains(published, "SECRET") && !strings.Contains(asked, "SECRET") && !strings.Contains(asked, "HF_TOKEN") {
			t.Errorf("published %q", published)
		}
	})
}
