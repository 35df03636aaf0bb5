package canary

import (
	"os"
	"testing"
)

func TestATokenSavedOnWindowsIsRead(t *testing.T) {
	const want = "0123456789abcdef"
	path := t.TempDir() + "/token"
	if err := os.WriteFile(path, []byte("\ufeff"+want+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadToken(path); string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}
