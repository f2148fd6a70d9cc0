package v1

// Why a Function is not Ready yet.
const (
	ReasonEnvironmentNotReady = "EnvironmentNotReady"
	ReasonLoading             = "Loading"
	ReasonRollingOut          = "RollingOut"
)

// The commonest reasons of a Failure.
const (
	ReasonLoadFailed      = "LoadFailed"
	ReasonStartTimeout    = "StartTimeout"
	ReasonCrashed         = "Crashed"
	ReasonImagePullFailed = "ImagePullFailed"
)

// What an object refers to, and does not exist.
const (
	ReasonEnvironmentMissing = "EnvironmentMissing"
	ReasonSecretMissing      = "SecretMissing"
	ReasonConfigMapMissing   = "ConfigMapMissing"
	ReasonKeyMissing         = "KeyMissing"
	ReasonTargetMissing      = "TargetMissing"
)

// Why Stoke cannot make what an object needs.
const (
	ReasonNamespaceNotAllowed = "NamespaceNotAllowed"
	ReasonNameTaken           = "NameTaken"
	ReasonAPIError            = "APIError"
)

// ReasonHostTaken is why an object is refused a host that another used first.
const ReasonHostTaken = "HostTaken"
