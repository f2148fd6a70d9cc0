package v1

// Protocol is what a function's pods speak.
// +kubebuilder:validation:Enum=http1;h2c
type Protocol string

// The protocols.
const (
	ProtocolHTTP1 Protocol = "http1"
	ProtocolH2C   Protocol = "h2c"
)

// TrafficSpec says how pods are called, how long requests may take and how many pods serve them.
// A timeout or a scaling field that is not set follows config-defaults or config-autoscaler.
type TrafficSpec struct {
	// Protocol is what the pods speak: http1, the default, or h2c, which gRPC needs.
	// +optional
	Protocol Protocol `json:"protocol,omitempty"`

	// StartTimeout is how long a request may wait for a pod, and how long code may take to load.
	// The default is 2m.
	// +optional
	StartTimeout Duration `json:"startTimeout,omitempty"`

	// Timeout is how long a pod may take to start its reply; a stream lives on. It is also how long
	// a pod that is removed may work after its last reply. The default is 60s.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`

	// Scaling bounds and tunes the number of pods.
	// +optional
	Scaling Scaling `json:"scaling,omitzero"`

	// Async says how async calls are run and kept. Like scaling, it is no part of a Function's revision.
	// +optional
	Async *AsyncSpec `json:"async,omitempty"`
}

// Scaling bounds and tunes the number of pods.
type Scaling struct {
	// MinPods always run. The default is 0.
	// +optional
	MinPods int32 `json:"minPods,omitempty"`

	// MaxPods is the most pods of one version, not counting those that drain. The default is 100 for a
	// Function, and 1 for a workload of your own.
	// +optional
	MaxPods *int32 `json:"maxPods,omitempty"`

	// InitialPods are started to prove new code; 0 skips the proof. The default is 1.
	// +optional
	InitialPods *int32 `json:"initialPods,omitempty"`

	// RetainPods are kept when idle, once demand has started them. The default is 0.
	// +optional
	RetainPods int32 `json:"retainPods,omitempty"`

	// TargetRequestsPerPod is the number of requests in flight in a pod that the scaler aims for.
	// The default is 10.
	// +optional
	TargetRequestsPerPod *int32 `json:"targetRequestsPerPod,omitempty"`

	// MaxRequestsPerPod is a hard limit on the requests in flight in a pod. The default, 0, is no limit.
	// +optional
	MaxRequestsPerPod int32 `json:"maxRequestsPerPod,omitempty"`

	// QueueDepth is how many requests may wait for a pod in one gateway; more are refused with a 503.
	// The default is 1000.
	// +optional
	QueueDepth *int32 `json:"queueDepth,omitempty"`

	// IdleTimeout is how long after the last request the last pod goes. The default is 2m.
	// +optional
	IdleTimeout Duration `json:"idleTimeout,omitempty"`

	// TargetCPUPercent scales a Function by a HorizontalPodAutoscaler instead of by requests, aiming for
	// this share of its CPU request. It needs the deployment or container executor, and minPods of at least 1.
	// +optional
	TargetCPUPercent *int32 `json:"targetCPUPercent,omitempty"`
}
