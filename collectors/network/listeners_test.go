package network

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

	reader := NewListenerReader(node.Proc)
	expect := func(listening, taken string) {
		t.Helper()
		read, failure := reader.Read(launcher.PID, processes, []int{own.Port, foreign.Port}, true)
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

// The table is read in a folder that does not exist, so a reading fails if it needs the table.
func TestTheTableIsReadOnlyWhileInDoubt(t *testing.T) {
	node := discovertest.NewNode(t)
	first, second := discovertest.Bind(t, "127.0.0.1:0").Trap(), discovertest.Bind(t, "127.0.0.1:0").Trap()
	cores := []*discovertest.Process{node.Start("VLLM::EngineCore_DP0").Hold(first), node.Start("VLLM::EngineCore_DP1")}
	processes := []model.Worker{{PID: cores[0].PID, Title: "VLLM::EngineCore_DP0"}, {PID: cores[1].PID, Title: "VLLM::EngineCore_DP1"}}
	const elsewhere, noTable = 1, 0
	wanted := []int{first.Port, second.Port, elsewhere}

	expect := func(when string, needsTable, started bool, change func()) {
		t.Helper()
		reader := NewListenerReader(node.Proc)
		before, failure := reader.Read(cores[0].PID, processes, wanted, started)
		if failure != nil {
			t.Fatal(failure)
		}
		change()
		after, failure := reader.Read(noTable, processes, wanted, false)
		if (failure != nil) != needsTable || !needsTable && fmt.Sprint(after) != fmt.Sprint(before) {
			t.Errorf("%s: got %v, %v after %v", when, after, failure, before)
		}
	}
	expect("with a side channel missing", true, true, func() {})
	cores[1].Hold(second)
	expect("as it starts", true, false, func() {})
	expect("with all in place", false, true, func() {})
	expect("with a new process", true, true, func() { processes = append(processes, model.Worker{PID: node.Start("cc").PID}) })
	expect("once a listener closes", true, true, cores[1].Release)
}

func TestProcessThatHasGone(t *testing.T) {
	if _, failure := NewListenerReader(t.TempDir()).Read(7, nil, nil, true); failure == nil || failure.Reason != model.ReasonNoProcess {
		t.Errorf("got %v, want no_process", failure)
	}
}
