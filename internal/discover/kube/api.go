package kube

import "encoding/json"

// These are the parts of a pod that kvscope reads, as the API server sends them:
// https://kubernetes.io/docs/reference/kubernetes-api/workload-resources/pod-v1/.
// Kubernetes' own types would link all of core/v1, which stays resident, and would keep secrets that are not needed.

type apiPod struct {
	apiMeta `json:"metadata"`
	Spec    struct {
		NodeName                   string
		HostNetwork                bool
		Containers, InitContainers []apiContainer
	}
	Status struct {
		Phase, PodIP, HostIP                     string
		ContainerStatuses, InitContainerStatuses []apiContainerStatus
	}
}

type apiMeta struct {
	Namespace, Name, UID, ResourceVersion string
	Labels, Annotations                   map[string]string
	OwnerReferences                       []apiOwner
}

type apiOwner struct {
	Kind, Name string
	Controller bool
}

type apiContainer struct {
	Name, Image, RestartPolicy string
	Command, Args              []string
	Env                        []apiVariable
	Ports                      []struct {
		Name, Protocol string
		ContainerPort  int
	}
	Resources                                   struct{ Limits map[string]json.RawMessage }
	ReadinessProbe, StartupProbe, LivenessProbe *apiProbe
}

type apiVariable struct {
	Name, Value string
	ValueFrom   *struct{ FieldRef struct{ FieldPath string } }
}

type apiProbe struct {
	HTTPGet *struct {
		Host, Scheme string
		// Port is a number, or a port's name.
		Port any
	}
}

type apiContainerStatus struct {
	Name, ContainerID string
	Ready, Started    bool
	State             struct{ Running *struct{} }
}

// apiStatus is how the API server refuses a request, or ends a watch.
type apiStatus struct {
	Code    int
	Message string
}

func (s *apiStatus) Error() string { return s.Message }
