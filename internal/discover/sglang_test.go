package discover

import (
	"testing"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
)

func TestSGLangIsReadOnlyAtItsLaunchersSocket(t *testing.T) {
	r := newRig(t)
	socket := discovertest.Bind(t, anyPort).Serve(says("up"))
	launcher := r.Start("python3 -m sglang.launch_server --model-path qwen --port %d --disaggregation-mode prefill", socket.Port).Hold(socket)
	launcher.Spawn("sglang::scheduler_TP0").Hold(discovertest.Bind(t, anyPort).Trap())
	launcher.Spawn("sglang::scheduler_TP1")
	server := r.expect("node:%d up", socket.Port)[0]
	equal(t, "role", server.Settings.Role, model.RolePrefill)
	equal(t, "workers", len(server.Workers), 2)
}

func TestAPortThatASchedulerHoldsIsNeverDialled(t *testing.T) {
	r := newRig(t)
	trap := discovertest.Bind(t, anyPort).Trap()
	r.Start("sglang serve qwen --port %d", trap.Port).Spawn("sglang::scheduler").Hold(trap)
	r.expect("node:%d starting", trap.Port)
}

func TestSGLangInAPodsSpec(t *testing.T) {
	port, trap := discovertest.Bind(t, anyPort).Serve(says("up")).Port, discovertest.Bind(t, anyPort).Trap().Port
	llmd := map[string]string{"llm-d.ai/role": "decode", "llm-d.ai/model": "qwen"}
	for name, test := range map[string]struct {
		pod  spec
		want string
	}{
		"under llm-d":         {runs("python3 -m sglang.launch_server --model-path qwen --host 0.0.0.0 --port %d --disaggregation-mode decode", port).labelled(llmd), "up"},
		"under Dynamo":        {runs("DYN_SYSTEM_PORT=%d python3 -m dynamo.sglang --disaggregation-mode decode", port), "up"},
		"on its default host": {runs("sglang serve qwen --port %d", trap), "hidden"},
		"a further node":      {runs("sglang serve qwen --host 0.0.0.0 --port %d --nnodes 2 --node-rank 1", trap), "no_http"},
	} {
		t.Run(name, func(t *testing.T) { levelOne(t, test.pod.Pod).expect("llm/pod %s", test.want) })
	}
}
