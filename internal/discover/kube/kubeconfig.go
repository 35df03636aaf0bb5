package kube

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kvscope/kvscope/internal/config/userfile"
)

// The keys are those of https://kubernetes.io/docs/reference/config-api/kubeconfig.v1/.

type cluster struct {
	Server     string  `yaml:"server"`
	CAFile     string  `yaml:"certificate-authority"`
	CA         encoded `yaml:"certificate-authority-data"`
	ServerName string  `yaml:"tls-server-name"`
	Insecure   bool    `yaml:"insecure-skip-tls-verify"`
	Proxy      string  `yaml:"proxy-url"`
}

type user struct {
	Token     string  `yaml:"token"`
	TokenFile string  `yaml:"tokenFile"`
	CertFile  string  `yaml:"client-certificate"`
	Cert      encoded `yaml:"client-certificate-data"`
	KeyFile   string  `yaml:"client-key"`
	Key       encoded `yaml:"client-key-data"`
	Username  string  `yaml:"username"`
	Password  string  `yaml:"password"`

	As       string              `yaml:"as"`
	AsUID    string              `yaml:"as-uid"`
	AsGroups []string            `yaml:"as-groups"`
	AsExtra  map[string][]string `yaml:"as-user-extra"`

	Exec         any `yaml:"exec"`
	AuthProvider any `yaml:"auth-provider"`
}

// encoded is given in base64.
type encoded []byte

func (e *encoded) UnmarshalText(text []byte) (err error) {
	*e, err = base64.StdEncoding.AppendDecode(nil, text)
	return err
}

// entry is of any of the three lists, and has the part that its list is named for.
type entry struct {
	Name    string
	Context struct{ Cluster, User string }
	Cluster cluster
	User    user
}

func named(entries []entry, what, name string) (entry, error) {
	at := slices.IndexFunc(entries, func(e entry) bool { return e.Name == name })
	if at < 0 {
		return entry{}, fmt.Errorf("it has no %s called %q", what, name)
	}
	return entries[at], nil
}

// readKubeconfig returns the cluster and the user of the current context.
func readKubeconfig(path string) (cluster, user, error) {
	var file struct {
		Current                   string `yaml:"current-context"`
		Contexts, Clusters, Users []entry
	}
	text, err := userfile.Read(path)
	if err == nil {
		err = yaml.Unmarshal(text, &file)
	}
	if err != nil {
		return cluster{}, user{}, err
	}
	current, err := named(file.Contexts, "current-context", file.Current)
	if err != nil {
		return cluster{}, user{}, err
	}
	at, err := named(file.Clusters, "cluster", current.Context.Cluster)
	var as entry
	if err == nil && current.Context.User != "" {
		as, err = named(file.Users, "user", current.Context.User)
	}
	if as.User.Exec != nil || as.User.AuthProvider != nil {
		err = errors.New("kvscope runs no program, so give a token or a client certificate in place of exec or auth-provider")
	}
	for _, file := range []*string{&at.Cluster.CAFile, &as.User.TokenFile, &as.User.CertFile, &as.User.KeyFile} {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(filepath.Dir(path), *file)
		}
	}
	return at.Cluster, as.User, err
}
