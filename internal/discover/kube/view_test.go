package kube

import (
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

func TestOneDeniedNamespaceLeavesTheOthersCurrent(t *testing.T) {
	w := Watcher{feeds: []*feed{{namespace: "deleted", failure: model.Failf(model.ReasonDenied, "no Role")}, {namespace: "llm"}}}
	if view := w.View(); view.Failure == nil || !view.Stale("deleted") || view.Stale("llm") {
		t.Errorf("got %+v", view)
	}
}
