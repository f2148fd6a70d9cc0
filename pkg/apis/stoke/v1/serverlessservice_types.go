package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
	"knative.dev/pkg/kmeta"
)

// +genclient
// +genreconciler
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:shortName=stsvc,categories=stoke
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.status.url`
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.status.mode`
// +kubebuilder:printcolumn:name="Pods",type=integer,JSONPath=`.status.pods`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`

// ServerlessService is a stable address for a set of pods, which may be empty. Each Function owns one
// of its own name, and one for its candidate during a gradual release.
type ServerlessService struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the user asks for.
	Spec ServerlessServiceSpec `json:"spec"`

	// Status is what Stoke has observed.
	// +optional
	Status ServerlessServiceStatus `json:"status,omitzero"`
}

var (
	_ apis.Defaultable   = (*ServerlessService)(nil)
	_ apis.Validatable   = (*ServerlessService)(nil)
	_ duckv1.KRShaped    = (*ServerlessService)(nil)
	_ kmeta.OwnerRefable = (*ServerlessService)(nil)
)

// Mode says where a ServerlessService's public Service sends its traffic.
// +kubebuilder:validation:Enum=Proxy;Serve
type Mode string

const (
	// ModeProxy sends traffic through the gateways, which count it and hold it while there is no pod.
	ModeProxy Mode = "Proxy"

	// ModeServe sends traffic straight to the pods. Nothing counts it, so the pods are never scaled down.
	ModeServe Mode = "Serve"
)

// ScaleTargetRef names a PodScalable in the same namespace.
type ScaleTargetRef struct {
	// APIVersion is the workload's. The default is apps/v1.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`

	// Kind is any that has spec.replicas, spec.selector and a /scale subresource. The default is Deployment.
	// +optional
	Kind string `json:"kind,omitempty"`

	// Name is the workload's.
	Name string `json:"name"`
}

// ServerlessServiceSpec describes the pods and how they are called.
type ServerlessServiceSpec struct {
	// ScaleTargetRef names the workload whose replicas follow the requests.
	// +optional
	ScaleTargetRef *ScaleTargetRef `json:"scaleTargetRef,omitempty"`

	// Selector picks the pods by their labels, in place of the workload's own selector. With no
	// scaleTargetRef, Stoke changes their number only for a Function.
	// +optional
	Selector map[string]string `json:"selector,omitempty"`

	// TargetPort is the number or name of the pods' HTTP port. The default is 8080.
	// +optional
	TargetPort intstr.IntOrString `json:"targetPort,omitzero"`

	// Mode says where the public Service sends its traffic: Proxy, the default, is through the gateways,
	// and Serve is straight to the pods.
	// +optional
	Mode Mode `json:"mode,omitempty"`

	// Hosts are further values of the Host header by which gateways know the service, so that an Ingress
	// can point at its Service. Each belongs to the ServerlessService that used it first.
	// +optional
	Hosts []string `json:"hosts,omitempty"`

	// Fission is set on a Function's service while its pods may be of the fission runtime. Gateways then
	// refuse the paths at which such a pod loads code.
	// +optional
	Fission *FissionFunction `json:"fission,omitempty"`

	// Split is set on a Function's service while a candidate gets a share of its calls.
	// +optional
	Split *Split `json:"split,omitempty"`

	// PodProfile is set on a Function's service. For any other, it is read from the workload's pod template.
	// +optional
	PodProfile *PodProfile `json:"podProfile,omitempty"`

	TrafficSpec `json:",inline"`
}

// PodProfile is what a NetworkPolicy would see of a service's pods. Gateways judge a call by it while there is no pod.
type PodProfile struct {
	// Labels are the pods'.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// Port is the number of the port that takes calls, if that is known.
	// +optional
	Port int32 `json:"port,omitempty"`

	// PortName is the name of that port, if it has one.
	// +optional
	PortName string `json:"portName,omitempty"`
}

// FissionFunction holds what Fission's router tells a function about itself, beyond its name and UID.
type FissionFunction struct {
	// Generation is the Function's. It stands in for its resourceVersion, which changes with every pod.
	Generation int64 `json:"generation"`

	// Standby says that a revision of another runtime serves. Otherwise gateways give calls the path and
	// the headers that Fission's router would.
	// +optional
	Standby bool `json:"standby,omitempty"`
}

// ServerlessServiceStatus holds all that gateways and the scaler need to know of a service.
type ServerlessServiceStatus struct {
	duckv1.Status `json:",inline"`

	// URL reaches the pods from inside the cluster.
	// +optional
	URL *apis.URL `json:"url,omitempty"`

	// Mode is the one in force. No ready pod forces Proxy, and no ready gateway may force Serve.
	// +optional
	Mode Mode `json:"mode,omitempty"`

	// Hosts are those of the spec that belong to this service.
	// +optional
	Hosts []string `json:"hosts,omitempty"`

	// ClusterIP is the public Service's address.
	// +optional
	ClusterIP string `json:"clusterIP,omitempty"`

	// PrivateServiceName names the headless Service that selects the pods.
	// +optional
	PrivateServiceName string `json:"privateServiceName,omitempty"`

	// Pods is the number of pods that take requests.
	// +optional
	Pods int32 `json:"pods"`

	// PodProfile describes the pods, whether there are any or not.
	// +optional
	PodProfile *PodProfile `json:"podProfile,omitempty"`

	// Limits are the spec's timeouts and scaling, with the cluster's defaults filled in.
	// +optional
	Limits *Limits `json:"limits,omitempty"`
}

// Limits are the timeouts and scaling in force.
type Limits struct {
	// StartTimeout is how long a request may wait for a pod.
	StartTimeout metav1.Duration `json:"startTimeout"`

	// Timeout is how long a pod may take to start its reply, and to work after its last one.
	Timeout metav1.Duration `json:"timeout"`

	// IdleTimeout is how long after the last request the last pod goes.
	IdleTimeout metav1.Duration `json:"idleTimeout"`

	// ScaleDownWindow is how long demand must stay low before pods go.
	ScaleDownWindow metav1.Duration `json:"scaleDownWindow"`

	// MinPods always run.
	MinPods int32 `json:"minPods"`

	// MaxPods is the most pods of one version.
	MaxPods int32 `json:"maxPods"`

	// InitialPods are started to prove new code.
	InitialPods int32 `json:"initialPods"`

	// RetainPods are kept when idle.
	RetainPods int32 `json:"retainPods"`

	// TargetRequestsPerPod is what the scaler aims for.
	TargetRequestsPerPod int32 `json:"targetRequestsPerPod"`

	// MaxRequestsPerPod is the hard limit; 0 is none.
	MaxRequestsPerPod int32 `json:"maxRequestsPerPod"`

	// QueueDepth is how many requests may wait in one gateway.
	QueueDepth int32 `json:"queueDepth"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ServerlessServiceList is a list of ServerlessServices.
type ServerlessServiceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []ServerlessService `json:"items"`
}
