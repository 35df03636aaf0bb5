package main

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"

	"github.com/alecthomas/kingpin/v2"

	"github.com/kvscope/kvscope/internal/discover/kube"
)

type kubeFlags struct {
	on, given bool
	options   kube.Options
}

func addKubeFlags(cmd *kingpin.CmdClause) *kubeFlags {
	f := &kubeFlags{}
	cmd.Flag("kubernetes", "Follow this node's pods, to name engines and to find them from their specs. On by default in a cluster.").
		IsSetByUser(&f.given).BoolVar(&f.on)
	cmd.Flag("kubernetes.node-name", "This node's name in Kubernetes.").Envar("NODE_NAME").PlaceHolder("NAME").StringVar(&f.options.Node)
	cmd.Flag("kubernetes.namespace", "Read only the engines in this namespace. Repeatable; the default is all.").PlaceHolder("NAME").StringsVar(&f.options.Namespaces)
	cmd.Flag("kubernetes.kubeconfig", "Credentials to use in place of the pod's service account.").PlaceHolder("FILE").StringVar(&f.options.Kubeconfig)
	return f
}

var namespaceName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// choose returns nil where Kubernetes is off.
func (f *kubeFlags) choose(inCluster bool, logger *slog.Logger) (*kube.Options, error) {
	// An empty one would mean all.
	for _, namespace := range f.options.Namespaces {
		if !namespaceName.MatchString(namespace) {
			return nil, fmt.Errorf("--kubernetes.namespace: %q is no namespace's name; repeat the flag for several", namespace)
		}
	}
	limited := len(f.options.Namespaces) > 0
	asked := f.on || limited || f.options.Kubeconfig != ""
	switch off := f.given && !f.on; {
	case off && limited:
		return nil, errors.New("--kubernetes.namespace limits nothing with --no-kubernetes: leave out one of them")
	case off, !asked && !inCluster:
		return nil, nil
	case f.options.Node != "":
		return &f.options, nil
	case asked:
		return nil, errors.New("--kubernetes needs the node's name: give --kubernetes.node-name, or set NODE_NAME from spec.nodeName")
	default:
		logger.Warn("Pods are not followed, because the node's name is not known: set NODE_NAME from spec.nodeName, or pass --no-kubernetes")
		return nil, nil
	}
}
