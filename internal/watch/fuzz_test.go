package watch

import (
	"net/url"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/model"
)

// FuzzParseSpec wants the address that is logged to name the same page, and never to show the password.
func FuzzParseSpec(f *testing.F) {
	f.Add("HTTPS://[::1]:8000/qwen/v1/?key=1, name=a,role=Decode,pid=7,insecure_skip_verify")
	f.Add("localhost:8000/metrics/,token-file=t,pool=p")
	f.Fuzz(func(t *testing.T, text string) {
		if spec, err := ParseSpec(text, "node"); err == nil {
			page := spec.URL
			if spec.Name == "" || strings.ContainsRune(spec.Name, '\x1b') || spec.Pool != model.CleanLabel(spec.Pool) || spec.PID < 0 || !strings.HasSuffix(page.Path, "/metrics") {
				t.Errorf("got %+v", spec)
			}
			if again, err := ParseSpec(spec.Address(), "node"); err == nil && again.Address() != spec.Address() {
				t.Errorf("%s became %s", spec.Address(), again.Address())
			}
		}
		password := strings.ReplaceAll(url.UserPassword("me", "SECRET"+text).String(), ",", "%2C")
		if spec, err := ParseSpec(password+"@host:8000", "node"); err != nil || spec.Address() != "http://host:8000/metrics" || spec.Name != "host:8000" {
			t.Errorf("with the password %s: %+v, %v", password, spec, err)
		}
	})
}
