package watch

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/config"

	"github.com/kvscope/kvscope/internal/discover"
	"github.com/kvscope/kvscope/internal/model"
)

// Spec is one --engine flag.
type Spec struct {
	// URL is that of the metrics.
	URL       *url.URL
	TokenFile string
	TLS       config.TLSConfig
	// Name is never empty.
	Name string
	Role model.Role
	Pool string
	Log  string
	PID  int

	// addresses are the URL's, where they are known without a look-up.
	addresses []netip.AddrPort
}

// ParseSpec reads URL[,key=value]…. node names this machine.
func ParseSpec(text, node string) (Spec, error) {
	address, options, _ := strings.Cut(text, ",")
	if key, _, _ := strings.Cut(options, "="); strings.Contains(key, "@") && !strings.Contains(key, "://") {
		return Spec{}, fmt.Errorf("--engine: %w", errPasswordCut)
	}
	metrics, err := MetricsURL(strings.TrimSpace(address))
	if err != nil {
		return Spec{}, fmt.Errorf("--engine: %w", err)
	}
	spec := Spec{URL: metrics}
	spec.locate(node)

	var given []string
	for option := range strings.SplitSeq(options, ",") {
		key, value, _ := strings.Cut(option, "=")
		key, value = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", "-"), strings.TrimSpace(value)
		switch {
		case key == "" && value == "":
			continue
		case slices.Contains(given, key):
			err = fmt.Errorf("%s= is given twice", key)
		case metrics.RawQuery != "" && !strings.Contains(option, "=") && key != "insecure-skip-verify":
			err = errors.New("an option has no =; within the URL, write a comma as %2C") // it may be the rest of a key
		default:
			err = spec.set(key, value)
		}
		if err != nil {
			return Spec{}, fmt.Errorf("--engine %s: %w", spec.Address(), err)
		}
		given = append(given, key)
	}
	return spec, nil
}

func (s *Spec) set(key, value string) (err error) {
	tls := &s.TLS
	texts := map[string]*string{
		"name": &s.Name, "pool": &s.Pool, "log": &s.Log,
		"token-file": &s.TokenFile, "ca-file": &tls.CAFile, "cert-file": &tls.CertFile, "key-file": &tls.KeyFile, "server-name": &tls.ServerName,
	}
	switch text, isText := texts[key]; {
	case isText && value == "":
		err = fmt.Errorf("%s= needs a value", key)
	case (key == "name" || key == "pool") && value != model.CleanLabel(value):
		err = fmt.Errorf("%s= must be short, printable text", key)
	case isText:
		*text = value
	case key == "role":
		s.Role, err = model.ParseRole(value)
	case key == "pid":
		s.PID, err = strconv.Atoi(value)
		if err != nil || s.PID <= 0 {
			err = fmt.Errorf("pid= must be a process id, not %q", value)
		}
	case key == "insecure-skip-verify":
		tls.InsecureSkipVerify, err = strconv.ParseBool(cmp.Or(value, "true"))
		if err != nil {
			err = fmt.Errorf("insecure-skip-verify= must be true or false, not %q", value)
		}
	case strings.Contains(key, ":"):
		err = errors.New("write an option as key=value, and give each engine its own --engine")
	default:
		err = fmt.Errorf("unknown option %q: use name, role, pool, log, pid, token-file, ca-file, cert-file, key-file, server-name or insecure-skip-verify", key)
	}
	return err
}

var errPasswordCut = errors.New("not a URL: within a password, write , / ? and # as %2C %2F %3F and %23")

// apiPaths are what people copy from a client or a probe.
var apiPaths = []string{"/chat/completions", "/completions", "/models", "/health", "/v1"}

// MetricsURL takes the address of the metrics, the server's, or one of its API's.
func MetricsURL(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	metrics, err := url.Parse(address)
	if err != nil {
		// The parser's message could quote a password.
		return nil, errors.New("not a URL such as http://localhost:8000 (options follow after commas; within the URL, write a comma as %2C)")
	}
	// The parser takes me:12/34@host for a host, a port and a path.
	if metrics.User == nil && metrics.Port() != "" && strings.Contains(metrics.Path+metrics.Fragment, "@") {
		return nil, errPasswordCut
	}
	if metrics.Scheme != "http" && metrics.Scheme != "https" {
		return nil, fmt.Errorf("the URL must begin with http:// or https://, not %s://", metrics.Scheme)
	}
	if port, err := strconv.ParseUint(cmp.Or(metrics.Port(), "80"), 10, 16); err != nil || port == 0 || !isHost(metrics.Hostname()) || strings.HasSuffix(metrics.Host, ":") {
		return nil, errors.New("the first part must be a URL with a host and a valid port, such as http://localhost:8000")
	}
	base := strings.TrimRight(metrics.Path, "/")
	if !strings.HasSuffix(base, "/metrics") {
		for _, suffix := range apiPaths {
			base = strings.TrimSuffix(base, suffix)
		}
		metrics.Path, metrics.RawPath = base+"/metrics", ""
	} else {
		metrics.Path = base
	}
	return metrics, nil
}

// isHost is false for a bare port or an option, which the URL parser takes for one.
func isHost(text string) bool {
	return strings.Trim(text, "0123456789") != "" && !strings.Contains(text, "=") && text == model.CleanLabel(text)
}

// locate gives the spec its default name: host:port, with the node's name for a local host.
func (s *Spec) locate(node string) {
	metrics := s.URL
	host, port := metrics.Hostname(), cmp.Or(metrics.Port(), map[string]string{"http": "80", "https": "443"}[metrics.Scheme])
	literals := []string{host}
	if strings.EqualFold(host, "localhost") || strings.EqualFold(host, node) || net.ParseIP(host).IsUnspecified() {
		literals = []string{"127.0.0.1", "::1"}
	}
	for _, literal := range literals {
		if address, err := netip.ParseAddrPort(net.JoinHostPort(literal, port)); err == nil {
			s.addresses = append(s.addresses, address)
		}
	}
	if s.isLocal() {
		host = node
	}
	s.Name = net.JoinHostPort(host, port)
}

func (s *Spec) isLocal() bool { return len(s.addresses) > 0 && discover.IsLocal(s.addresses[0].Addr()) }

// Address is the URL without whatever secrets it holds.
func (s *Spec) Address() string {
	return (&url.URL{Scheme: s.URL.Scheme, Host: s.URL.Host, Path: s.URL.Path}).String()
}

// pick returns the index of the discovered server that the spec names, or -1.
// Where one process serves several ports, the address decides among them.
func (s *Spec) pick(servers []discover.Server) int {
	for _, reaches := range []func(discover.Server, netip.AddrPort) bool{listensOn, willListenOn} {
		for i, server := range servers {
			for _, address := range s.addresses {
				if (s.PID == 0 || s.hasPID(server)) && reaches(server, address) {
					return i
				}
			}
		}
	}
	return slices.IndexFunc(servers, s.hasPID)
}

// hasPID also takes the PID of a worker, which is the one that nvidia-smi shows.
func (s *Spec) hasPID(server discover.Server) bool {
	return s.PID != 0 && server.PID == s.PID || slices.ContainsFunc(server.Workers, func(w model.Worker) bool { return w.PID == s.PID })
}

func listensOn(server discover.Server, address netip.AddrPort) bool {
	return server.Endpoint != nil && server.Endpoint.Accepts(address)
}

// willListenOn goes by the arguments.
func willListenOn(server discover.Server, address netip.AddrPort) bool {
	return server.Endpoint == nil && (server.Outside == address || server.Port == int(address.Port()) && discover.IsLocal(address.Addr()))
}
