package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const mismatch = "RuntimeError: NIXL compatibility hash mismatch. Local: aa, Remote: bb.\n"

func TestExplain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	faulty, own := write(t, dir+"/decode.log", mismatch), write(t, dir+"/own.log", "fi_read failed\n")
	patterns := write(t, dir+"/kvscope.yml", "log_patterns: [{regex: fi_read failed, kind: transfer_failed, cause: efa, remedy: Call us.}]")
	for _, test := range []struct {
		args string
		code int
		says []string
	}{
		{own + " " + faulty, 1, []string{"Root cause: handshake_failed / compat_hash_mismatch", "decode.log", "hash: aa", "hash: bb", "Next: "}},
		{"--json " + faulty, 1, []string{`"findings"`, `"cause": "compat_hash_mismatch"`, `"severity": "critical"`, `"cleared_at": null`}},
		{own, 0, []string{"Nothing found"}},
		{"--json " + own, 0, []string{`"findings": []`, `"recognised": []`, `"unjudged_errors": 0`}},
		{"--config.file " + patterns + " " + own, 1, []string{"transfer_failed / efa", "Next: Call us."}},
		{write(t, dir+"/empty.log", ""), 0, []string{"Nothing found", "empty"}},
		{write(t, dir+"/long.log", strings.Repeat("x", 1<<20)), 0, []string{"1 overlong line"}},
		{write(t, dir+"/core", "\x7fELF\x02\x01\x01"), 2, []string{"core: it is not text"}},
		{dir, 2, []string{"is a folder"}},
		{dir + "/absent", 2, []string{"no such file"}},
		{"--config.file " + own + " " + faulty, 2, []string{"config file"}},
	} {
		p := start(t, "explain %s", test.args).exits(test.code)
		contains(t, p.stdout.String()+p.stderr.String(), test.says...)
	}
}

func TestExplainReadsStandardInput(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"explain"}, {"explain", "-"}, {"explain", os.DevNull, "-"}} {
		cmd := exec.CommandContext(t.Context(), "/proc/self/exe", args...)
		cmd.Args[0], cmd.Stdin = "kvscope", strings.NewReader(mismatch)
		output, _ := cmd.CombinedOutput()
		contains(t, string(output), "compat_hash_mismatch", "1 time in stdin")
	}
}
