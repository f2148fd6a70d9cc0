package claim

// How the template of a pod that loads itself describes its code to the agent.
const (
	// DownloadEnv holds a Download as JSON, without its ticket and its credentials.
	DownloadEnv = "STOKE_DOWNLOAD"
	// EntryEnv holds an Entry as JSON, for the agent's own container, if it has more than a handler.
	EntryEnv = "STOKE_ENTRY"
	// CredentialsDir holds the credentials. No other container mounts it.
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

// Download is code that the agent fetches: what is Stored under a digest, an archive at URL, or else an Image.
type Download struct {
	Stored string `json:"stored,omitempty"`

	URL    string `json:"url,omitempty"`
	SHA256 string `json:"sha256,omitempty"`

	Image   string `json:"image,omitempty"`
	SubPath string `json:"subPath,omitempty"`

	// Secret names the source's Secret, if any, and Credentials are its keys.
	Secret      string `json:"secret,omitempty"`
	Credentials Files  `json:"credentials,omitempty"`

	// Store is set for all code that has a Digest.
	Store *StoreAccess `json:"store,omitempty"`
}
