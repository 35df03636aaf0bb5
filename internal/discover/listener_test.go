package discover

import (
	"testing"

	"github.com/kvscope/kvscope/internal/discover/kube"
	"github.com/kvscope/kvscope/internal/engine"
	"github.com/kvscope/kvscope/internal/model"
)

func TestThePortAfterAProbesIsAskedOnlyIfDeclared(t *testing.T) {
	c := &kube.Container{Probes: []kube.Probe{{Port: 9256}}}
	if listener, failure := chooseListener(&kube.Pod{}, c, engine.Listener{Port: 8001}, 1, model.Access{}); failure == nil || failure.Reason != model.ReasonHidden {
		t.Errorf("undeclared: got port %d and %v, want hidden", listener.Port, failure)
	}
	c.Ports = []int{9257}
	if listener, failure := chooseListener(&kube.Pod{}, c, engine.Listener{Port: 8001}, 1, model.Access{}); failure != nil || listener.Port != 9257 {
		t.Errorf("declared: got port %d and %v, want 9257", listener.Port, failure)
	}
}
