package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/prometheus/common/config"
	"github.com/prometheus/common/version"

	"github.com/kvscope/kvscope/internal/config/userfile"
)

// kvscope makes two kinds of request, so it does without client-go, which would add a quarter to a binary that stays resident on every node.

const (
	// A pod finds its credentials here: https://kubernetes.io/docs/tasks/run-application/access-api-from-pod/.
	tokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"
	caFile    = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
	// A watch may be silent for minutes, so only a ping tells a dead connection. These are client-go's times.
	pingAfter, pingTimeout, connectTimeout = 30 * time.Second, 15 * time.Second, 30 * time.Second
)

// InCluster reports whether kvscope runs in a pod that has a service account.
func InCluster() bool {
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return false
	}
	_, err := os.Stat(tokenFile)
	return err == nil
}

// client sends requests to the API server.
type client struct {
	http   *http.Client
	server *url.URL
	user   user
}

func newClient(kubeconfig string) (*client, error) {
	if kubeconfig == "" {
		c, err := inClusterClient()
		if err != nil {
			return nil, fmt.Errorf("--kubernetes needs a pod's service account, or --kubernetes.kubeconfig: %w", err)
		}
		return c, nil
	}
	at, as, err := readKubeconfig(kubeconfig)
	var c *client
	if err == nil {
		c, err = connect(at, as)
	}
	if err != nil {
		return nil, fmt.Errorf("--kubernetes.kubeconfig: %w", err)
	}
	return c, nil
}

func inClusterClient() (*client, error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, errors.New("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not both set")
	}
	return connect(cluster{Server: "https://" + net.JoinHostPort(host, port), CAFile: caFile}, user{TokenFile: tokenFile})
}

func connect(at cluster, as user) (*client, error) {
	server, err := url.Parse(at.Server)
	if err != nil || server.Host == "" || server.Scheme != "https" && server.Scheme != "http" {
		return nil, errors.New("the cluster's server must be a URL, such as https://10.0.0.1:6443")
	}
	if server.Scheme != "https" {
		as = user{} // as with kubectl, credentials go only over TLS
	}
	tlsConfig, err := config.NewTLSConfig(&config.TLSConfig{
		CA: string(at.CA), CAFile: at.CAFile, ServerName: at.ServerName, InsecureSkipVerify: at.Insecure,
		Cert: string(as.Cert), CertFile: as.CertFile, Key: config.Secret(as.Key), KeyFile: as.KeyFile,
	})
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: connectTimeout, ResponseHeaderTimeout: listTimeout,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}
	if at.Proxy != "" {
		proxy, err := url.Parse(at.Proxy)
		if err != nil {
			return nil, errors.New("the cluster's proxy-url is no URL")
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	_, err = as.token()
	return &client{&http.Client{Transport: transport, CheckRedirect: noRedirect}, server, as}, err
}

// token is read for each request, since the kubelet replaces it before it expires.
func (u user) token() (string, error) {
	if u.TokenFile == "" {
		return u.Token, nil
	}
	content, err := userfile.Read(u.TokenFile)
	if err != nil && u.Token == "" {
		return "", err
	}
	return cmp.Or(strings.TrimSpace(string(content)), u.Token), nil
}

func (c *client) get(ctx context.Context, path string, query url.Values) (*http.Response, error) {
	address := c.server.JoinPath(path)
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "kvscope/"+version.Version)
	switch token, err := c.user.token(); {
	case err != nil:
		return nil, err
	case token != "":
		request.Header.Set("Authorization", "Bearer "+token)
	case c.user.Username != "":
		request.SetBasicAuth(c.user.Username, c.user.Password)
	}
	c.user.impersonate(request.Header)
	response, err := c.http.Do(request)
	return response, errors.Unwrap(err) // without the URL, which differs each time
}

// impersonate sets the headers of https://kubernetes.io/docs/reference/access-authn-authz/user-impersonation/.
func (u user) impersonate(header http.Header) {
	if u.As == "" {
		return
	}
	header.Set("Impersonate-User", u.As)
	header["Impersonate-Group"] = u.AsGroups
	if u.AsUID != "" {
		header.Set("Impersonate-Uid", u.AsUID)
	}
	for key, values := range u.AsExtra {
		header["Impersonate-Extra-"+url.QueryEscape(key)] = values
	}
}
