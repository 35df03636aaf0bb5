package launch

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// otherSyntax is of no real engine. vLLM's tests go through the scripts that people write.
func otherSyntax() *Syntax {
	s := &Syntax{Programs: []*Program{{Name: "Other", Commands: [][]string{{"other.server"}}, DefaultPort: 30000}}}
	s.AddFlag(Flag{Name: FlagPort, Takes: Number})
	s.AddFlag(Flag{Name: "mode", Takes: Name})
	s.AddVariable("OTHER_IP")
	return s
}

func parseScript(text string) (*Command, bool) {
	return otherSyntax().ParseContainer(Container{Command: []string{"bash", "-c", text}})
}

func TestAnotherEngineNeedsOnlyItsSyntax(t *testing.T) {
	command, sure := parseScript("KEY=secret OTHER_IP=192.0.2.1 python3 -m other.server --mode decode --key secret")
	port, _ := command.Port()
	got := fmt.Sprint(command.Argv(), command.Env["OTHER_IP"], " ", port, sure)
	if want := "[python3 -m other.server --mode decode]192.0.2.1 30000 true"; got != want || strings.Contains(fmt.Sprint(command.Environ()), "secret") {
		t.Errorf("got %s with %s, want %s", got, command.Environ(), want)
	}
	if command, _ := parseScript("vllm serve m"); command != nil {
		t.Errorf("another engine's server was taken for its own: %s", command.Argv())
	}
}

func TestExpandingRunsNothingAndReadsNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("8200", []byte("8200"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, word := range []string{
		"$(touch ran)", "`touch ran`", "<(touch ran)", "$(<8200)", "82*", "~root", "@(8200)",
		"${EMPTY:-$(touch ran)}", "${EMPTY:-<(touch ran)}", "${EMPTY:=$(<8200)}", "$(( $(touch ran) ))", "${EMPTY:-~root}",
	} {
		command, _ := parseScript("EMPTY=; echo > ran; python -m other.server --mode " + word)
		if command == nil {
			t.Fatalf("%s: the server was lost", word)
		}
		if mode := command.Text("mode"); mode == "8200" || strings.HasPrefix(mode, "/") {
			t.Errorf("%s gave %s", word, mode)
		}
	}
	if files, _ := os.ReadDir("."); len(files) != 1 {
		t.Errorf("the folder now has %v", files)
	}
}
