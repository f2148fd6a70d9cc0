package keys

import (
	"bytes"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"stoke.dev/stoke/pkg/internal/trust/identity"
)

const namespace = "stoke-system"

func secret(name string, seed []byte) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	if seed != nil {
		s.Data = map[string][]byte{seedKey: seed}
	}
	return s
}

func installed() *fake.Clientset {
	return fake.NewSimpleClientset(secret(controllerSecret, nil), secret(gatewaySecret, nil), secret(storeSecret, nil), secret(webhookSecret, nil))
}

func ensure(t *testing.T, client *fake.Clientset) *Controller {
	t.Helper()
	keys, err := Ensure(t.Context(), client.CoreV1().Secrets(namespace))
	if err != nil {
		t.Fatal("Ensure() =", err)
	}
	return keys
}

func TestGatewayWaitsForKeysThatMatchTheControllers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, result := installed(), make(chan *Gateway, 1)
		go func() {
			gateway, err := AwaitGateway(t.Context(), client.CoreV1().Secrets(namespace))
			if err != nil {
				t.Error("AwaitGateway() =", err)
			}
			result <- gateway
		}()
		synctest.Wait()
		controller, gateway := ensure(t, client), <-result
		if gateway.Controller != controller.Identity.Public || controller.Gateway != gateway.Identity.Public {
			t.Error("The two sides do not know each other's keys")
		}
		if gateway.Identity.Public == controller.Identity.Public {
			t.Error("A gateway can pass for the controller")
		}
	})
}

func TestKeysOutliveARestart(t *testing.T) {
	client := installed()
	first := ensure(t, client)
	client.ClearActions()
	if second := ensure(t, client); first.Identity.Public != second.Identity.Public || !bytes.Equal(first.Digest, second.Digest) {
		t.Error("The keys changed")
	}
	for _, action := range client.Actions() {
		if action.GetVerb() != "get" {
			t.Error("Unexpected write:", action)
		}
	}
	if bytes.Equal(first.Digest, ensure(t, installed()).Digest) {
		t.Error("Two installs share a digest key")
	}
}

func TestLoserOfARaceTakesTheWinnersKeys(t *testing.T) {
	client, seed := installed(), identity.NewSeed()
	client.PrependReactor("update", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if action.(clienttesting.UpdateAction).GetObject().(*corev1.Secret).Name != controllerSecret {
			return false, nil, nil
		}
		if err := client.Tracker().Update(action.GetResource(), secret(controllerSecret, seed), namespace); err != nil {
			return true, nil, err
		}
		return true, nil, apierrors.NewConflict(action.GetResource().GroupResource(), controllerSecret, nil)
	})
	winner, err := Derive(seed)
	if err != nil {
		t.Fatal("Derive() =", err)
	}
	if got := ensure(t, client).Identity.Public; got != winner.Identity.Public {
		t.Errorf("Key = %s, want %s", got, winner.Identity.Public)
	}
}

func TestErrorsNameTheSecret(t *testing.T) {
	secrets := fake.NewSimpleClientset(secret(gatewaySecret, []byte("short"))).CoreV1().Secrets(namespace)
	if _, err := Ensure(t.Context(), secrets); err == nil || !strings.Contains(err.Error(), controllerSecret) {
		t.Error("Ensure() with no Secret =", err)
	}
	if _, err := AwaitGateway(t.Context(), secrets); err == nil || !strings.Contains(err.Error(), gatewaySecret) {
		t.Error("AwaitGateway() with a bad seed =", err)
	}
}
