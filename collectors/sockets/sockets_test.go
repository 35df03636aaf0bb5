package sockets

import (
	"fmt"
	"testing"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
)

// Each socket is a trap, which fails the test if anything connects.
func TestOwnAndForeignListeners(t *testing.T) {
	node := discovertest.NewNode(t)
	own, foreign, unrelated := discovertest.Bind(t, "127.0.0.1:0").Trap(), discovertest.Bind(t, "127.0.0.1:0").Trap(), discovertest.Bind(t, "127.0.0.1:0").Trap()
	launcher := node.Start("vllm serve qwen").Hold(discovertest.Bind(t, "127.0.0.1:0"))
	core := launcher.Spawn("VLLM::EngineCore_DP3")
	node.Start("nginx").Hold(foreign).Hold(unrelated)
	processes := []model.Worker{{PID: launcher.PID}, {PID: core.PID, Title: "VLLM::EngineCore_DP3"}}

	reader := NewReader(node.Proc)
	expect := func(listening, taken string) {
		t.Helper()
		read, failure := reader.Read(launcher.PID, processes, []int{own.Port, foreign.Port})
		if got, want := fmt.Sprint(read.Listening, read.Taken, read.Cores), fmt.Sprintf("[%s] [%s] [3]", listening, taken); failure != nil || got != want {
			t.Errorf("got %s, %v; want %s", got, failure, want)
		}
	}
	address := func(s *discovertest.Socket) string { return fmt.Sprint("127.0.0.1:", s.Port) }
	both := address(own) + " " + address(foreign)
	if foreign.Port < own.Port {
		both = address(foreign) + " " + address(own)
	}

	expect("", both)
	core.Hold(own)
	expect(address(own), address(foreign))
	core.Release()
	expect("", both)
}

func TestProcessThatHasGone(t *testing.T) {
	if _, failure := NewReader(t.TempDir()).Read(7, nil, nil); failure == nil || failure.Reason != model.ReasonNoProcess {
		t.Errorf("got %v, want no_process", failure)
	}
}
