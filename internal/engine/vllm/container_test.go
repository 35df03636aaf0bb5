package vllm

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/kvscope/kvscope/internal/engine/launch"
	"github.com/kvscope/kvscope/internal/model"
)

// summary has the model and port, with ? for one that is not sure, and then what else is known.
func summary(container launch.Container) string {
	command, sure := Adapter.ParseContainer(container)
	if command == nil {
		return "none"
	}
	settings := command.Settings
	text := settings.Model + " headless"
	if listeners := command.Listeners; listeners != nil {
		text = fmt.Sprint(settings.Model, ":", listeners[0].Port, map[bool]string{false: "?"}[sure])
	}
	if settings.Has(model.ConnectorPull) {
		text += " nixl"
	}
	if !settings.Setup.AllArguments {
		text += " partly"
	}
	if settings.DataParallelRanks != nil {
		text += fmt.Sprint(" ", settings.DataParallelRanks)
	}
	if command.HidesListeners {
		text += " and more"
	}
	return text
}

func shell(text string, args ...string) launch.Container {
	return launch.Container{Command: []string{"/bin/bash", "-euc"}, Args: append([]string{text}, args...), Env: map[string]string{"PORT": "8200", "SECRET": launch.Unknown}}
}

func TestScripts(t *testing.T) {
	const nixl = `'{"kv_connector":"NixlConnector"}'`
	for text, want := range map[string]string{
		"vllm serve q": "q:8000",
		"# vllm serve old --port 1\ncd /app && exec vllm serve q \\\n  --port $PORT \\\n  --kv-transfer-config " + nixl + " 2>&1 | tee log": "q:8200 nixl",
		`vllm serve q --kv-transfer-config "{\"kv_connector\":\"NixlConnector\",\"engine_id\":\"$HOSTNAME\"}" > log &`:                      "q:8000 nixl",
		`export P=81; ARGS="--port ${P}00"; A=b env -i numactl -N 0 python3 -m vllm.entrypoints.openai.api_server --model q $ARGS`:          "q:8100",
		`eval "exec vllm serve q --port=${PORT:-1}"`:                                                     "q:8200",
		"PORT=1 vllm serve q --port $PORT":                                                               "q:8200",
		"DYN_SYSTEM_PORT=9091 python3 -m dynamo.vllm --model q":                                          "q:9091",
		"vllm serve $SECRET":                                                                             ":8000? partly",
		"vllm serve q $EXTRA --port 1":                                                                   "q:1 partly",
		"vllm serve q --port 1 $EXTRA":                                                                   "q:1? partly",
		"vllm serve q --port 1 --enforce-eager $(cat flags)":                                             "q:1? partly",
		"vllm serve q --port $SECRET":                                                                    "q:8000? partly",
		"vllm serve q --port=$((PORT + 1))":                                                              "q:8201",
		"vllm serve q --port ${OTHER:-1}":                                                                "q:8000? partly",
		"vllm serve q --config /etc/vllm.yaml":                                                           "q:8000? partly",
		"vllm serve q --config /etc/vllm.yaml --port 1":                                                  "q:1 partly",
		"vllm serve q --kv-transfer-config \"$KV\"":                                                      "q:8000 partly",
		"vllm serve q -dp 8 -dpl 2 -dpr $START":                                                          "q:8000 partly",
		"vllm serve q -dp 8 -dpl 2 -dpr 4 --headless":                                                    "q headless [4 5]",
		"vllm serve q -dp 4 --nnodes 2 --node-rank 1 --headless":                                         "q headless [2 3]",
		"if [ -e x ]; then PORT=1; fi; vllm serve q --port $PORT":                                        "q:8000? partly",
		"[ -e x ] && PORT=1; vllm serve q --port $PORT":                                                  "q:8000? partly",
		"source /opt/venv/bin/activate; vllm serve q --port $PORT":                                       "q:8200",
		"H=pod-3; vllm serve q --port $((PORT + ${H##*-}))":                                              "q:8203",
		"vllm serve q --port ${PORT%%" + strings.Repeat("*a", 100) + "}":                                 "q:8000? partly",
		"source env.sh; vllm serve q --port $PORT":                                                       "q:8000? partly",
		"if x; then vllm serve q --port 1; else vllm serve q --port 2; fi":                               "q:8000? partly",
		"if x; then vllm serve q --headless; else vllm serve q --port 2; fi":                             "q:2",
		"cat <<EOF\nPORT=1\nit's\nEOF\nvllm serve q --port $PORT":                                        "q:8200",
		"(PORT=1); true | PORT=2; vllm serve q --port $PORT":                                             "q:8200",
		"let PORT=PORT+2; ((PORT++)); vllm serve q --port $PORT":                                         "q:8203",
		"let PORT+=OTHER; vllm serve q --port $PORT":                                                     "q:8000? partly",
		"grep -q a b && PORT=1; vllm serve q --port $PORT":                                               "q:8000? partly",
		"cd /app && export P=1 && vllm serve q --port $P":                                                "q:1",
		"vllm serve q --port $((PORT + OTHER))":                                                          "q:8000? partly",
		"vllm serve q --port $((PORT / 0))":                                                              "q:8000? partly",
		"vllm serve q --port $((PORT + $(id -u)))":                                                       "q:8000? partly",
		"vllm serve q --port ${#SECRET}":                                                                 "q:8000? partly",
		"while x; do vllm serve q --port $PORT; PORT=1; done":                                            "q:8000? partly",
		"for PORT in 1 2; do :; done; vllm serve q --port $PORT":                                         "q:8000? partly",
		"if x; then P=1; else P=1; fi; vllm serve q --port $P":                                           "q:1",
		"f() { PORT=1; }; f; vllm serve q --port $PORT":                                                  "q:8000? partly",
		`f() { exec vllm serve "$@"; }; f q --port 1`:                                                    "q:1",
		"f() { f; f; }; f; vllm serve q":                                                                 "q:8000",
		`A=(--kv-transfer-config ` + nixl + `); if x; then A+=(-y); fi; vllm serve q "${A[@]}" --port 1`: "q:1 nixl partly",
		"N=2; vllm serve q -dp $((N * 4)) -dpl $N -dpr $(( ${N:-0} * 2 )) --headless":                    "q headless [4 5]",
		"vllm serve q -dpm -dp 8 -dpl $N":                                                                "q:8000 partly and more",
		"vllm serve q --port 1 & vllm serve q --port 2":                                                  "q:8000? partly and more",
		"for i in 0 1; do vllm serve q --port $((PORT + i)) & done; wait":                                "q:8000? partly and more",
		"vllm-rs serve q --port 1 -- --kv-transfer-config " + nixl:                                       "q:1 nixl",
		"python -m vllm.entrypoints.launchers.api_server.entry --model q":                                "q:8000",
		"echo {1..9999}{1..9999}{1..9999}; vllm serve q --port 1 {1..99999}{1..99999}":                   "none",
		"echo vllm serve q; echo 'a; vllm serve q'; pkill -f vllm serve; vllm bench serve q":             "none",
		"A=aaaaaaaa;" + strings.Repeat("A=$A$A$A$A;", 100) + "vllm serve q":                              "none",
	} {
		if got := summary(shell(text)); got != want {
			t.Errorf("%.200s:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestContainers(t *testing.T) {
	follower := shell("if x; then vllm serve q; else vllm serve q --headless; fi")
	follower.Follower = true
	kv := []string{"--model", "q", "--kv-transfer-config", `{"kv_connector":"NixlConnector"}`}
	for _, test := range []struct {
		container launch.Container
		want      string
	}{
		{launch.Container{Command: []string{"vllm", "serve"}, Args: []string{"q", "--port", "1"}}, "q:1"},
		{launch.Container{Args: []string{"vllm", "serve", "q"}}, "q:8000"},
		{launch.Container{Image: "vllm/vllm-openai:v0.11.0", Args: []string{"q"}}, "q:8000"},
		{launch.Container{Image: "vllm/vllm-openai:v0.11.0", Command: []string{"sleep", "1d"}}, "none"},
		{launch.Container{Image: "ours", Args: kv}, "q:8000? nixl"},
		{launch.Container{Image: "ours", Args: append(kv, "--port=1")}, "q:1 nixl"},
		{launch.Container{Image: "routing-sidecar", Args: []string{"--port=8000", "--vllm-port=8200", "--connector=nixlv2"}}, "none"},
		{shell(`vllm serve q "$@"`, "--", "--port", "1"), "q:1"},
		{follower, "q headless"},
	} {
		if got := summary(test.container); got != test.want {
			t.Errorf("%+v:\n got %s\nwant %s", test.container, got, test.want)
		}
	}
}

func FuzzScript(f *testing.F) {
	f.Add(`export A="$(x) ${B:-1}" && eval 'vllm serve "$@" --port=$A' >&2 # \`)
	f.Fuzz(func(t *testing.T, text string) {
		summary(shell(text, "a", "b"))
		// In single quotes any text is one word, and runs nothing.
		quoted := "echo '" + strings.ReplaceAll(text, "'", `'\''`) + "'; vllm serve m --port 1"
		if got := summary(shell(quoted)); got != "m:1" && len(quoted) < 32<<10 && utf8.ValidString(text) && !strings.Contains(text, "vllm") {
			t.Errorf("%s gave %s", quoted, got)
		}
	})
}
