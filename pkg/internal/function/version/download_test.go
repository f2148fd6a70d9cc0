package version

import (
	"bytes"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/testutil"
)

const (
	fromArchive = "source: {archive: {url: 'https://a/b', sha256: sum, secretRef: {name: access}}}"
	fromImage   = "source: {image: {reference: a, subPath: b, pullSecret: {name: access}}}"
)

func TestCredentialsGoOnlyToTheAgent(t *testing.T) {
	for spec, want := range map[string]claim.Download{
		fromArchive: {URL: "https://a/b", SHA256: "sum", Secret: "access", Credentials: claim.Files{"username": []byte("code"), "password": []byte("hunter2")}},
		fromImage:   {Image: "a", SubPath: "b", Secret: "access", Credentials: claim.Files{".dockerconfigjson": []byte("hunter2")}},
	} {
		access := map[string]string{"username": "code", "password": "hunter2", ".dockerconfigjson": "hunter2", "other": "a"}
		w := newWorld(t, spec, objects{"Secret/access": access})
		v := testutil.Must(w.resolve())
		request := v.Request(&corev1.Pod{}, &v1.Limits{})
		check(t, spec, &claim.Request{Holder: request.Holder, Download: &want, Hidden: []string{"hunter2"}}, request)
		check(t, "Whether the revision holds them", false, bytes.Contains(w.revision().Data.Raw, []byte("hunter2")))

		access["other"] = "b"
		check(t, "The digest after a change to another key", v.Digest, testutil.Must(w.resolve()).Digest)
		access["password"], access[".dockerconfigjson"] = "mended", "mended"
		check(t, "Whether new credentials make a new version", true, v.Digest != testutil.Must(w.resolve()).Digest)
	}
}

func TestUnusableCredentials(t *testing.T) {
	_, err := newWorld(t, fromImage, nil).resolve()
	check(t, "With no Secret", error(new(missing("Secret", "access"))), err)
	_, err = newWorld(t, fromArchive, objects{"Secret/access": {"user": "a"}}).resolve()
	check(t, "With no known key", error(&problem.Error{Reason: "KeyMissing", Message: `Secret "access" has none of the keys username, password, token, ca.crt`}), err)
}
