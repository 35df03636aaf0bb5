// Package cpythontest runs a real Python interpreter that does what a test tells it.
package cpythontest

import (
	_ "embed" // For the script.
	"encoding/json"
	"fmt"
	"os"
	"os/exec" //nolint:depguard // Only tests import this package.
	"slices"
	"testing"
)

//go:embed serve.py
var script string

// Python is an interpreter that lasts until the end of the test. Its methods
// are for the test's own goroutine, except Kill.
type Python struct {
	// PID is that of the command that was started.
	PID int

	t        testing.TB
	command  *exec.Cmd
	requests *json.Encoder
	replies  *json.Decoder
}

// Start runs a command whose last word is an interpreter, and waits until it is ready.
func Start(t testing.TB, command ...string) *Python {
	t.Helper()
	cmd := exec.Command(command[0], slices.Concat(command[1:], []string{"-S", "-B", "-c", script})...)
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &Python{PID: cmd.Process.Pid, t: t, command: cmd, requests: json.NewEncoder(input), replies: json.NewDecoder(output)}
	t.Cleanup(func() {
		p.Kill()
		_ = cmd.Wait() // It reports the kill.
	})
	p.Run("pass")
	return p
}

// Run executes statements in the module __main__. With arguments, code is a format.
func (p *Python) Run(code string, args ...any) {
	p.t.Helper()
	p.send(false, code, args)
	p.receive(nil)
}

// Begin is Run for statements that never return.
func (p *Python) Begin(code string, args ...any) {
	p.t.Helper()
	p.send(false, code, args)
}

// Eval stores the value of an expression in result, by way of JSON.
func (p *Python) Eval(result any, expression string, args ...any) {
	p.t.Helper()
	p.send(true, expression, args)
	p.receive(result)
}

// Kill ends the process, which stays a zombie until the end of the test.
func (p *Python) Kill() {
	_ = p.command.Process.Kill() // It may have ended already.
}

func (p *Python) send(eval bool, code string, args []any) {
	p.t.Helper()
	if len(args) > 0 {
		code = fmt.Sprintf(code, args...)
	}
	if err := p.requests.Encode(map[string]any{"eval": eval, "code": code}); err != nil {
		p.t.Fatalf("writing to Python: %v", err)
	}
}

func (p *Python) receive(result any) {
	p.t.Helper()
	reply := struct {
		Result any
		Error  string
	}{Result: result}
	if err := p.replies.Decode(&reply); err != nil {
		p.t.Fatalf("reading from Python: %v", err)
	}
	if reply.Error != "" {
		p.t.Fatal(reply.Error)
	}
}
