package web

import (
	"net/http"
	"net/netip"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/config/userfile"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	howToBeTrusted = "To see them, connect over loopback (kubectl port-forward, ssh -L), " +
		"set up authentication in --web.config.file, or start kvscope with --web.show-requests."
	withheldNote = "Request ids and log lines are withheld. " + howToBeTrusted
)

// Access decides who sees request ids and log lines, which may tell of the engines' clients.
type Access struct {
	Everyone bool
	// ConfigFile is the exporter toolkit's, which must be serving the requests.
	ConfigFile string
}

// limit returns the status as this client may see it.
func (a Access) limit(r *http.Request, status *model.Status) *model.Status {
	if status == nil || !slices.ContainsFunc(status.Findings, quotes) || a.trusts(r) {
		return status
	}
	limited := *status
	limited.Findings = withheld(status.Findings)
	return &limited
}

func quotes(f model.Finding) bool { return f.Unquoted != nil }

// withheld returns the findings without their request ids and log lines.
func withheld(findings []model.Finding) []model.Finding {
	findings = slices.Clone(findings)
	for i, f := range findings {
		if quotes(f) {
			findings[i].Evidence = append(slices.Clip(f.Unquoted), withheldNote)
		}
	}
	return findings
}

// shared shares a route's replies only among clients who may see the same.
func (a Access) shared(handler http.HandlerFunc) http.Handler { return shared(handler, a.trusts) }

func (a Access) trusts(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero address is not local
	// Not all of 127.0.0.0/8: Istio's sidecar passes the whole mesh's requests on from 127.0.0.6, https://github.com/istio/istio/issues/29603.
	local := peer.Addr().Unmap() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || peer.Addr() == netip.IPv6Loopback()
	return a.Everyone || local || a.authenticated(r)
}

// authenticated reads the file each time, as the toolkit does: it may change while kvscope runs.
func (a Access) authenticated(r *http.Request) bool {
	var config struct {
		Users map[string]any `yaml:"basic_auth_users"`
		TLS   struct {
			CA     string `yaml:"client_ca"`
			CAFile string `yaml:"client_ca_file"`
		} `yaml:"tls_server_config"`
	}
	text, err := userfile.Read(a.ConfigFile)
	if err != nil || yaml.Unmarshal(text, &config) != nil {
		return false
	}
	// The toolkit has checked the password by now.
	if user, _, given := r.BasicAuth(); given && config.Users[user] != nil {
		return true
	}
	// A certificate counts only if it was verified, since some of the toolkit's modes take any or none,
	// and only against a CA from the file, since otherwise any public CA would do.
	return config.TLS.CA+config.TLS.CAFile != "" && r.TLS != nil && len(r.TLS.VerifiedChains) > 0
}
