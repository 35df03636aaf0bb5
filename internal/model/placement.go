package model

// SourceKubernetes is the API server's list of the node's pods.
const SourceKubernetes = "kubernetes"

// Pod is where an engine runs in Kubernetes. What is not known is empty.
type Pod struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Container string `json:"container,omitempty"`
	// Workload is the controller that makes such pods, as Kind/name.
	Workload string `json:"workload,omitempty"`
	// Group names the pods that make up one server across nodes.
	Group string `json:"group,omitempty"`
	// Role and Pool are from its annotations, or else its serving stack's labels.
	Role Role   `json:"role,omitempty"`
	Pool string `json:"pool,omitempty"`
	// RoleIsLabel is set if the role is only the stack's word.
	RoleIsLabel bool `json:"role_is_label,omitempty"`
	// Thresholds is the annotation's checked value.
	Thresholds ThresholdChanges `json:"thresholds,omitempty"`
	// Labels are nil until the API server has told of the pod. They are never published.
	Labels map[string]string `json:"-"`
}

// ThresholdChanges are thresholds by their keys in the config file.
type ThresholdChanges map[string]float64

// Access is the operator's word on whether and where a server is read. The zero value changes nothing.
type Access struct {
	Ignore bool
	Port   int
	// Scheme is http or https.
	Scheme string
}

// Group names the server that the engine is a part of, if that may span nodes.
func (i Identity) Group() string {
	switch {
	case i.Pod != nil && i.Pod.Group != "":
		return i.Pod.Group
	case i.Settings != nil:
		return i.Settings.Leader
	default:
		return ""
	}
}
