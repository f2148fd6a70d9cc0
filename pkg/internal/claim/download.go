package claim

// How the template of a pod that loads itself describes a Download to the init container.
const (
	// DownloadEnv holds it as JSON, less its credentials.
	DownloadEnv = "STOKE_DOWNLOAD"
	// CredentialsDir holds those. No other container mounts it.
	CredentialsDir = "/credentials"
)

// The keys of a source's Secret.
const (
	UsernameKey     = "username"
	PasswordKey     = "password"
	TokenKey        = "token"
	DockerConfigKey = ".dockerconfigjson"
	CAKey           = "ca.crt"
)

// Download is code that the agent fetches: an archive at URL, or else an Image.
type Download struct {
	URL    string `json:"url,omitempty"`
	SHA256 string `json:"sha256,omitempty"`

	Image   string `json:"image,omitempty"`
	SubPath string `json:"subPath,omitempty"`

	// Secret names the source's Secret, if any, and Credentials are its keys.
	Secret      string `json:"secret,omitempty"`
	Credentials Files  `json:"credentials,omitempty"`
}
