package main

import (
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/verify/verifytest"
)

func TestVerifyExitCodes(t *testing.T) {
	const key = "s3cret-key"
	t.Setenv("KVSCOPE_API_KEY", key)
	for _, c := range []struct {
		verifytest.Config
		flags          string
		code           int
		stdout, stderr string
	}{
		{verifytest.Config{RouterKey: key}, "", 0, "PASSED", "Router: chat"},
		{verifytest.Config{}, "--json", 0, `"findings": []`, "Control"},
		{verifytest.Config{Fault: verifytest.RouterDrops}, "", 1, "FAILED, broken hop: router", "NO KV"},
		{verifytest.Config{Fault: verifytest.NoParams}, "--json", 1, `"cause": "params_not_issued"`, "By hand"},
		{verifytest.Config{Random: true}, "--json", 2, `"verdict": "inconclusive"`, "inconclusive"},
		{verifytest.Config{RouterKey: "another"}, "", 2, "", "401"},
		{verifytest.Config{}, "--api-key-file " + t.TempDir(), 2, "", "cannot be read"},
	} {
		d := verifytest.Start(t, c.Config)
		p := start(t, "verify --endpoint %s --decode %s --prefill %s %s", d.Router.URL, d.Decode[0], d.Prefill[0], c.flags).exits(c.code)
		contains(t, p.stdout.String(), c.stdout)
		contains(t, p.stderr.String(), c.stderr)
		if strings.Contains(p.stdout.String()+p.stderr.String(), key) {
			t.Error("the key was printed")
		}
	}
}
